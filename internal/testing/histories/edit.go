package histories

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/testing/snapshot"
)

// Edit is a change by hand to a real place. A file or folder of the right type keeps its inode and what the edit leaves out.
type Edit struct {
	Path string
	// Type is what the place becomes, unless OnlyMode is set.
	Type snapshot.Type
	Data string
	// Large pads a file beyond the size up to which the journal packs content.
	Large       bool
	Mode, Owner uint32
	// Attribute is the value of an extended attribute.
	Attribute string
	OnlyMode  bool
}

const (
	largeSize     = 70_000
	attributeName = "user.model"
)

// An operation is a part of an edit, as a call and as the shell command that does the same.
type operation struct {
	call    func(path string) error
	command string
}

func (e Edit) operations(now snapshot.Entry) []operation {
	var operations []operation
	add := func(command string, call func(string) error) {
		operations = append(operations, operation{call, command})
	}
	chmod := func(mode uint32) {
		add(fmt.Sprintf("chmod %o", mode), func(path string) error { return os.Chmod(path, fs.FileMode(mode)) })
	}
	if e.OnlyMode {
		if now.Type == snapshot.File || now.Type == snapshot.Folder {
			chmod(e.Mode)
		}
		return operations
	}
	if now.Type != snapshot.Absent && (now.Type != e.Type || e.Type == snapshot.Symlink) {
		add("rm -r", os.RemoveAll)
	}
	switch e.Type {
	case snapshot.File:
		add("printf %s "+quote(e.Data)+" >", func(path string) error { return os.WriteFile(path, []byte(e.Data), 0o644) })
	case snapshot.Folder:
		add("mkdir -p", func(path string) error { return os.MkdirAll(path, 0o755) })
	case snapshot.Symlink:
		add("ln -s "+quote(e.Data), func(path string) error { return os.Symlink(e.Data, path) })
		return operations
	default:
		return operations
	}
	if e.Large {
		add(fmt.Sprint("truncate -s ", largeSize), func(path string) error { return os.Truncate(path, largeSize) })
	}
	if e.Owner != 0 {
		add(fmt.Sprintf("chown %d:%[1]d", e.Owner), func(path string) error { return os.Lchown(path, int(e.Owner), int(e.Owner)) })
	}
	if e.Mode != 0 {
		chmod(e.Mode)
	}
	if e.Attribute != "" {
		add("setfattr -n "+attributeName+" -v "+quote(e.Attribute), func(path string) error {
			return unix.Lsetxattr(path, attributeName, []byte(e.Attribute), 0)
		})
	}
	return operations
}

func (e Edit) make(root string, now snapshot.Entry) error {
	var err error
	for _, op := range e.operations(now) {
		err = errors.Join(err, op.call(root+e.Path))
	}
	return err
}

// script is the edit as one line of bash. Root is the name of a variable.
func (e Edit) script(root string, now snapshot.Entry) string {
	var commands []string
	for _, op := range e.operations(now) {
		commands = append(commands, op.command+" "+root+quote(e.Path))
	}
	return strings.Join(commands, "; ")
}

// quote writes one of the generator's texts for bash.
func quote(text string) string {
	if quoted := fmt.Sprintf("%q", text); strings.ContainsAny(quoted, `\ `) {
		return "$'" + quoted[1:len(quoted)-1] + "'"
	}
	return text
}
