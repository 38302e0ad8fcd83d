package rootfs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"nodectl/internal/node/command"
)

// ErrUnknownOwner means that no user or group has a name, or not yet.
var ErrUnknownOwner = errors.New("does not exist")

// Owners looks users and groups up. It remembers its answers, so make a new one
// for each batch: an earlier step may have added a user. It is not for concurrent use.
type Owners struct {
	users, groups accounts
	uid, gid      uint32
}

// Owners does no I/O.
func (f *FS) Owners() *Owners {
	o := &Owners{users: accounts{fs: f, database: "passwd", noun: "user"}, groups: accounts{fs: f, database: "group", noun: "group"}}
	o.uid, o.gid = Self()
	return o
}

// Self is the function of that name, without its system calls.
func (o *Owners) Self() (uid, gid uint32) { return o.uid, o.gid }

// User returns the ID of a name or a number.
func (o *Owners) User(ctx context.Context, name string) (uint32, error) { return o.users.id(ctx, name) }

// Group returns the ID of a name or a number.
func (o *Owners) Group(ctx context.Context, name string) (uint32, error) {
	return o.groups.id(ctx, name)
}

// Names returns the names of a user and a group in the root's own files, or else their numbers.
func (o *Owners) Names(uid, gid uint32) (user, group string) {
	return o.users.name(uid), o.groups.name(gid)
}

// Self returns the running user and group, which new paths get.
func Self() (uid, gid uint32) {
	return uint32(os.Geteuid()), uint32(os.Getegid())
}

// CanOwn reports whether this process can give a file of its own to a user and a group.
func CanOwn(uid, gid uint32) bool {
	self, selfGroup := Self()
	if self == 0 || uid == self && gid == selfGroup {
		return true
	}
	groups, _ := os.Getgroups()
	return uid == self && slices.Contains(groups, int(gid))
}

// accounts is the passwd or the group database.
type accounts struct {
	fs             *FS
	database, noun string

	ids    map[string]uint32
	names  map[uint32]string
	missed map[string]error
	err    error
}

func (a *accounts) load() error {
	if a.ids == nil {
		a.ids, a.names, a.missed = map[string]uint32{}, map[uint32]string{}, map[string]error{}
		data, err := a.fs.ReadFile("/etc/" + a.database)
		if !isMissing(err) {
			a.err = err
		}
		// An image that has no accounts yet still has root.
		for line := range strings.Lines(string(data) + "\nroot:x:0") {
			a.add(line)
		}
	}
	return a.err
}

// add reads a line of either database. As in libc, the first line for a name or an ID wins.
func (a *accounts) add(line string) {
	name, id, ok := parseAccount(line)
	if _, taken := a.ids[name]; !ok || taken {
		return
	}
	a.ids[name] = id
	if a.names[id] == "" {
		a.names[id] = name
	}
}

func parseAccount(line string) (name string, id uint32, ok bool) {
	fields := strings.Split(strings.TrimSpace(line), ":")
	if len(fields) < 3 || strings.HasPrefix(fields[0], "#") {
		return "", 0, false
	}
	id, ok = parseID(fields[2])
	return fields[0], id, ok
}

// parseID refuses the highest number, which tells chown to change nothing.
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != math.MaxUint32
}

func (a *accounts) id(ctx context.Context, name string) (uint32, error) {
	if id, ok := parseID(name); ok {
		return id, nil
	}
	if err := a.load(); err != nil {
		return 0, err
	}
	if _, known := a.ids[name]; !known && a.missed[name] == nil {
		a.missed[name] = a.askSystem(ctx, name)
	}
	return a.ids[name], a.missed[name]
}

// askSystem finds what only NSS knows, such as LDAP's users. A static binary cannot load its modules.
func (a *accounts) askSystem(ctx context.Context, name string) error {
	if a.fs.host.Offline {
		return fmt.Errorf("%s %q %w in the root's /etc/%s", a.noun, name, ErrUnknownOwner, a.database)
	}
	const notFound = 2
	answer, err := command.Output(ctx, 30*time.Second, []string{"getent", a.database, "--", name})
	if _, id, ok := parseAccount(answer); ok && err == nil {
		a.ids[name] = id
		return nil
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && exit.ExitCode() == notFound || errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%s %q %w", a.noun, name, ErrUnknownOwner)
	}
	return fmt.Errorf("cannot look up %s %q: %w", a.noun, name, err)
}

func (a *accounts) name(id uint32) string {
	if a.load() == nil && a.names[id] != "" {
		return a.names[id]
	}
	return strconv.FormatUint(uint64(id), 10)
}
