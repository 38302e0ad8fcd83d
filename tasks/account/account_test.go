package account

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

func newRoot(t *testing.T) *tasks.Host {
	h := tasktest.NewHost(t)
	for name, text := range map[string]string{
		"etc/passwd":        "root:x:0:0:root:/root:/bin/sh\nold:x:1000:1000:Jos\xe9:/home/old:/bin/sh\nlast:x:7:0::/:/bin/false\n",
		"etc/shadow":        "root:*:1::::::\nold:$1$old:1::::::\nlast:*:1::::::\n",
		"etc/group":         "root:x:0:\nadm:x:4:last,old\nold:x:1000:\nspare:x:50:\n",
		"etc/gshadow":       "root:*::\nadm:*:old:last,old\nold:!::\nspare:!::\n",
		"etc/skel/.profile": "umask 022\n",
		"home/old/notes":    "mine\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(h.Root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(h.Root, name), []byte(text), 0o644))
	}
	return h
}

func TestUsersConform(t *testing.T) {
	for name, c := range map[string]struct {
		id   tasks.ID
		want User
	}{
		"created": {"user:new", User{Groups: []string{"adm"}, Keys: []string{"ssh-ed25519 AAAA"}, Comment: new("New")}},
		"system":  {"user:new", User{Identity: Identity{System: true}, Group: "spare"}},
		"changed": {"user:old", User{Shell: "/bin/bash", Groups: []string{"spare"}, Keys: []string{"ssh-ed25519 AAAA"}}},
		"removed": {"user:old", User{Identity: Identity{Absent: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h, want := newRoot(t), c.want
				if !want.Absent {
					want.Password = h.Content.Add([]byte("$6$new"))
				}
				newKind := func() tasks.Kind { return NewUsers(h, rootfs.New(h)) }
				given := tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: c.id, Want: &want, Snapshot: tasktest.Tree(h.Root)}
				if name == "created" {
					// The tables are written one by one, and passwd is the last.
					given.Interrupt = func(t *testing.T, op tasks.Op) {
						passwd, err := os.ReadFile(h.Root + "/etc/passwd")
						require.NoError(t, err)
						require.NoError(t, given.Kind.Apply(t.Context(), []tasks.Op{op})[0])
						require.NoError(t, os.WriteFile(h.Root+"/etc/passwd", passwd, 0o644))
						require.NoError(t, os.RemoveAll(h.Root+"/home/new"))
					}
				}
				return given
			})
		})
	}
}

func TestGroupsConform(t *testing.T) {
	for id, want := range map[tasks.ID]Group{"group:new": {}, "group:adm": {Identity{Absent: true}}} {
		t.Run(string(id), func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := newRoot(t)
				newKind := func() tasks.Kind { return NewGroups(h, rootfs.New(h)) }
				return tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: id, Want: &want, Snapshot: tasktest.Tree(h.Root)}
			})
		})
	}
}
