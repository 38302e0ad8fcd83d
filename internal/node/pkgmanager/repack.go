package pkgmanager

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"nodectl/internal/storage/content"
)

// repack builds a .deb from an installed package. A mirror drops a version as soon as a newer one is out.
func (a *apt) repack(ctx context.Context, dir string, p Package) (string, error) {
	s, err := a.readStatus()
	if err != nil {
		return "", err
	}
	entry := s.entries[p.Name]
	if p.Broken || entry == "" {
		return "", errors.New("it is not wholly installed, so it cannot be packed again")
	}
	control, err := a.controlArchive(entry)
	if err != nil {
		return "", err
	}
	data, err := os.CreateTemp(dir, "data")
	if err != nil {
		return "", err
	}
	defer data.Close()
	if err := a.writeDataArchive(ctx, data, entry); err != nil {
		return "", err
	}
	size, err := data.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	deb, err := os.CreateTemp(dir, "*.deb")
	if err != nil {
		return "", err
	}
	// A .deb is an ar archive of three members. Their sizes are all even, so none needs padding.
	header := func(name string, size int64) string {
		return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8o%-10d`\n", name, 0, 0, 0, 0o100644, size)
	}
	_, err = io.Copy(deb, io.MultiReader(
		strings.NewReader("!<arch>\n"+header("debian-binary", 4)+"2.0\n"+header("control.tar", int64(len(control)))), bytes.NewReader(control),
		strings.NewReader(header("data.tar", size)), io.NewSectionReader(data, 0, size)))
	return deb.Name(), cmp.Or(err, deb.Close())
}

func (a *apt) controlArchive(entry stanza) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	add := func(name string, mode int64, data []byte) error {
		err := archive.WriteHeader(&tar.Header{Name: "./" + name, Mode: mode, Size: int64(len(data)), Format: tar.FormatGNU})
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	}
	control := entry
	for _, field := range []string{"Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited"} {
		control = control.without(field)
	}
	var conffiles strings.Builder
	for _, f := range entry.conffiles() {
		if !f.obsolete {
			conffiles.WriteString(f.path + "\n")
		}
	}
	err := cmp.Or(add("control", 0o644, []byte(control[1:])), add("conffiles", 0o644, []byte(conffiles.String())))
	prefix := a.infoFile(entry, "")
	kept, _ := filepath.Glob(prefix + "*")
	for _, file := range kept {
		// A dot in the rest means that the file is of a package with a longer name.
		if name := strings.TrimPrefix(file, prefix); err == nil && name != "list" && name != "conffiles" && !strings.Contains(name, ".") {
			var data []byte
			if data, err = os.ReadFile(file); err == nil {
				err = add(name, 0o755, data)
			}
		}
	}
	err = cmp.Or(err, archive.Close())
	return packed.Bytes(), err
}

// diversions returns where dpkg has put those of a package's files that others have moved aside.
func (a *apt) diversions(name string) map[string]string {
	data, _ := os.ReadFile(filepath.Join(a.database, "diversions")) // It may be missing.
	moved := map[string]string{}
	for lines := strings.Split(string(data), "\n"); len(lines) >= 3; lines = lines[3:] {
		if from, to, by := lines[0], lines[1], lines[2]; by != name {
			moved[from] = to
		}
	}
	return moved
}

func (a *apt) writeDataArchive(ctx context.Context, out io.Writer, entry stanza) error {
	archive, paths := tar.NewWriter(out), a.shippedPaths(entry)
	moved, conffiles, isFolder := a.diversions(entry.field("Package")), entry.conffiles(), map[string]bool{}
	for _, name := range paths {
		isFolder[path.Dir(name)] = true
	}
	for _, name := range paths {
		var err error
		switch i := slices.IndexFunc(conffiles, func(f conffile) bool { return f.path == name }); {
		case name == "/." || i >= 0 && conffiles[i].obsolete:
		case i >= 0 && (conffiles[i].modified || !conffiles[i].exists):
			// With the edited text as the package's own, dpkg would let the next upgrade replace it.
			err = archive.WriteHeader(&tar.Header{Name: "." + name, Mode: 0o600, Format: tar.FormatGNU})
		default:
			// The node may have a symlink where the package has a folder, as with /lib.
			err = addToArchive(ctx, archive, name, cmp.Or(moved[name], name), isFolder[name] || i >= 0)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

// addToArchive passes over a file that is missing, as documentation often is.
func addToArchive(ctx context.Context, archive *tar.Writer, name, source string, follow bool) error {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	target, _ := os.Readlink(source) // Only a symlink has one.
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, header.Format = "."+name, tar.FormatGNU
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = content.Copy(archive, content.Cancellable(ctx, file))
	return err
}
