package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
)

type butaneTree struct {
	At           Position
	Local        string       `yaml:"local" spec:"required,line"`
	Path         string       `yaml:"path" spec:"path"`
	FileMode     *integerMode `yaml:"file_mode"`
	DirMode      *integerMode `yaml:"dir_mode"`
	butaneOwners `yaml:",inline"`
}

// addTrees declares each file of each tree by itself: a tree may be laid over /,
// its modes are Butane's, and an entry without contents adjusts one of its files.
func (d *decoder) addTrees(files []File, trees []butaneTree) []File {
	declared := map[string]int{}
	for i, file := range files {
		declared[file.Path] = i
	}
	add := func(found File) error {
		i, taken := declared[found.Path]
		if !taken {
			declared[found.Path], files = len(files), append(files, found)
			return nil
		}
		file := &files[i]
		if file.Type != found.Type || file.Content != nil || file.Source != nil || file.Target != "" {
			return fmt.Errorf("%s is in the tree and is declared at %s too; remove one", found.Path, file.At)
		}
		file.Source, file.Target, file.Mode = found.Source, found.Target, cmp.Or(file.Mode, found.Mode)
		return nil
	}
	for _, given := range trees {
		if given.Local == "" {
			continue
		}
		if err := d.walkTree(given, add); err != nil {
			d.fail(given.At.Of("local"), "trees: %w", err)
		}
	}
	return files
}

func (d *decoder) walkTree(given butaneTree, add func(File) error) error {
	root, err := localPath(given.At, given.Local)
	if err != nil {
		return err
	}
	d.readFiles = true
	fileMode, folderMode := d.foreignMode(given.At, "file_mode", given.FileMode, nil), d.foreignMode(given.At, "dir_mode", given.DirMode, nil)
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		local := path.Join(root, name)
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		file := File{Entry: Entry{At: given.At}, Path: path.Join("/", given.Path, name), Owner: given.User.String(), Group: given.Group.String()}
		switch d.entries++; {
		case err != nil:
			return unreadable(local, err)
		case d.entries > MaxTasks:
			return errors.New(tooManyTasks)
		case !isOneLine(name):
			return fmt.Errorf("the name %q holds a control character", local)
		case info.IsDir() && (file.Path == "/" || folderMode == nil && file.Owner+file.Group == ""):
			return nil
		case info.IsDir():
			file.Type, file.Mode = "directory", cmp.Or(folderMode, new(Mode(0o755)))
		case info.Mode().Type() == fs.ModeSymlink:
			file.Type = "symlink"
			if file.Target, err = os.Readlink(local); err != nil {
				return unreadable(local, err)
			}
		case !info.Mode().IsRegular():
			return unreadable(local, errNotRegular)
		case info.Mode()&0o111 != 0:
			file.Source, file.Mode = []string{local}, cmp.Or(fileMode, new(Mode(0o755)))
		default:
			file.Source, file.Mode = []string{local}, cmp.Or(fileMode, new(Mode(0o644)))
		}
		return add(file)
	})
}
