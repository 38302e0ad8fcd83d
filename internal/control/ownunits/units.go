// Package ownunits puts nodectl's own units in place: the timer, the one that reverts a trial, and the one that follows a reboot.
package ownunits

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"nodectl/internal/node/host"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/durable"
)

// DefaultStateDir is under the root.
const DefaultStateDir = "/var/lib/nodectl"

const unitDir = "/etc/systemd/system"

// Units manages nodectl's own units on one node.
type Units struct {
	host     *host.Host
	systemd  *systemd.Manager
	stateDir string
}

// New does no I/O.
func New(h *host.Host, manager *systemd.Manager) *Units {
	return &Units{host: h, systemd: manager, stateDir: h.StateDir()}
}

// path resolves symlinks in the folder, but not the file itself, which may be a mask.
func (u *Units) path(dir, name string) (string, error) {
	dir, err := securejoin.SecureJoin(u.host.Root, dir)
	return filepath.Join(dir, name), err
}

func (u *Units) exists(dir, name string) bool {
	path, err := u.path(dir, name)
	if err == nil {
		_, err = os.Lstat(path)
	}
	return err == nil
}

func (u *Units) refuseMasked(name string) error {
	path, _ := u.path(unitDir, name)
	if target, _ := os.Readlink(path); target == os.DevNull {
		return fmt.Errorf("%s is masked: run `systemctl unmask %[1]s` first", name)
	}
	return nil
}

func (u *Units) write(name, text string) error {
	if err := u.refuseMasked(name); err != nil {
		return err
	}
	path, err := u.path(unitDir, name)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = durable.WriteFile(path, []byte(text), 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, err)
	}
	return nil
}

func (u *Units) remove(name string) error {
	path, err := u.path(unitDir, name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot remove %s: %w", name, err)
	}
	return durable.Sync(filepath.Dir(path))
}

// command is the start of an ExecStart line that reaches this state folder.
func (u *Units) command(program string) (string, error) {
	stateDir := u.stateDir
	if u.host.Offline {
		inside, err := filepath.Rel(u.host.Root, stateDir)
		if err != nil || !filepath.IsLocal(inside) {
			return "", errors.New("the state folder is outside the root, where the units could not reach it")
		}
		stateDir = "/" + inside
	}
	if stateDir == DefaultStateDir {
		return quote(program), nil
	}
	// systemd expands variables in arguments, but not in the program's path.
	return quote(program) + " --state-dir " + quote(strings.ReplaceAll(stateDir, "$", "$$")), nil
}

// quote makes text one word of a command line.
func quote(word string) string {
	word = strings.ReplaceAll(word, "%", "%%")
	if quoted := strconv.Quote(word); quoted[1:len(quoted)-1] != word || strings.ContainsAny(word, " ';") {
		return quoted
	}
	return word
}
