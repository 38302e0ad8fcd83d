package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// DefaultFolder is where a node's spec is, until one is applied from elsewhere.
const DefaultFolder = "/etc/nodectl"

var errNotRegular = errors.New("it is not a regular file")

// ReadPath loads a file, or a folder's *.yaml, *.yml and *.json files in the order of their names.
func ReadPath(path string) ([]Input, error) {
	inputs, err := ListPath(path)
	room := int64(MaxSize)
	for i := range inputs {
		if inputs[i].Data, err = readAtMost(inputs[i].Name, room); err != nil {
			return nil, unreadable(inputs[i].Name, err)
		}
		room -= int64(len(inputs[i].Data))
	}
	return inputs, err
}

// ListPath is ReadPath, but leaves the files unread.
func ListPath(path string) ([]Input, error) {
	names, err := specFiles(path)
	if err != nil {
		return nil, err
	}
	inputs := make([]Input, len(names))
	for i, name := range names {
		base, err := filepath.Abs(filepath.Dir(name))
		if err != nil {
			return nil, unreadable(name, err)
		}
		inputs[i] = Input{Name: name, Base: base}
	}
	return inputs, nil
}

// ReadFile loads one file of at most MaxSize bytes.
func ReadFile(path string) ([]byte, error) {
	data, err := readAtMost(path, MaxSize)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return data, nil
}

func specFiles(path string) (names []string, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	for _, entry := range entries {
		if !IsFileName(entry.Name()) {
			continue
		}
		// A mounted ConfigMap holds symlinks. One that dangles is an error: skipping it would release its tasks.
		name := filepath.Join(path, entry.Name())
		switch info, err := os.Stat(name); {
		case err != nil:
			return nil, unreadable(name, err)
		case info.Mode().IsRegular():
			names = append(names, name)
		case !info.IsDir():
			return nil, unreadable(name, errNotRegular)
		}
	}
	if names == nil {
		return nil, unreadable(path, errors.New("the folder holds no documents: no *.yaml, *.yml or *.json file"))
	}
	return names, nil
}

// IsFileName reports whether a file in a folder is part of a spec. Hidden files and editors' files are not.
// Most backups end in another suffix anyway.
func IsFileName(name string) bool {
	extension := strings.ToLower(filepath.Ext(name))
	return (extension == ".yaml" || extension == ".yml" || extension == ".json") && !strings.ContainsAny(name[:1], ".#~")
}

func readAtMost(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, errors.New(tooLarge)
	}
	// A pipe has no size, so the limit applies to the reading too.
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, limit+1))
	if size > limit {
		return nil, errors.New(tooLarge)
	}
	return data.Bytes(), err
}

func unreadable(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}
