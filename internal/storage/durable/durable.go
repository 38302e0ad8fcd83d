// Package durable writes files so that a power cut leaves the old or the new one.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// TempPattern names unfinished files in the state folder, so that they can be swept.
const TempPattern = ".tmp-*"

// SweepTemp removes the unfinished files in dir, which need not exist. No one may be writing there.
func SweepTemp(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if temp, _ := filepath.Match(TempPattern, entry.Name()); temp && entry.Type().IsRegular() {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Sync makes a file's content durable, or the names in a folder.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MkdirAll creates a private folder, and ordinary parents, durably.
func MkdirAll(dir string) error { return mkdirAll(dir, 0o700) }

// MkdirAllPublic is MkdirAll for a folder that other users are to read, whatever the umask.
func MkdirAllPublic(dir string) error { return mkdirAll(dir, 0o755) }

func mkdirAll(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := mkdirAll(parent, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Mkdir obeys the umask.
	if err := os.Chmod(dir, mode); err != nil {
		return err
	}
	return Sync(parent)
}

// Publish syncs and closes an open temporary file and renames it to path. The
// caller syncs the folder. On failure the temporary file is gone.
func Publish(temp *os.File, path string) error {
	err := errors.Join(temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// Discard closes and removes a temporary file that will not be published.
func Discard(temp *os.File) {
	_ = temp.Close()
	_ = os.Remove(temp.Name())
}

// Replace puts a new private file at path. fill writes it under a temporary name,
// and must leave it open. If anything fails, path stays as it was. The caller
// syncs the folder, so that one sync can serve many files.
func Replace(path string, fill func(temp *os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), TempPattern)
	if err != nil {
		return err
	}
	if err := fill(temp); err != nil {
		Discard(temp)
		return err
	}
	return Publish(temp, path)
}

// WriteFile replaces path with data, and syncs the folder.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	err := Replace(path, func(temp *os.File) error {
		_, err := temp.Write(data)
		return errors.Join(err, temp.Chmod(mode))
	})
	if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// WriteUnsynced replaces a file whose loss does no harm, such as a cache, and creates its folder if need be.
// Readers see the old file or the new one, but a power cut may leave it empty.
func WriteUnsynced(path string, data []byte, mode fs.FileMode) error {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), TempPattern)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chmod(mode), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}
