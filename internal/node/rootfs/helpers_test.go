package rootfs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/tasks/tasktest"
)

// node is a root of its own.
type node struct {
	*FS
	t *testing.T
}

func newNode(t *testing.T) *node { return &node{New(tasktest.NewHost(t)), t} }

// again is the next command on the same node.
func (n *node) again() *node { return &node{New(n.host), n.t} }

func (n *node) at(path string) string { return filepath.Join(n.host.Root, path) }

func (n *node) put(path, text string) {
	require.NoError(n.t, os.MkdirAll(filepath.Dir(n.at(path)), 0o755))
	require.NoError(n.t, os.WriteFile(n.at(path), []byte(text), 0o644))
}

func (n *node) read(path string) string {
	data, err := os.ReadFile(n.at(path))
	require.NoError(n.t, err)
	return string(data)
}

func (n *node) see(path string) Entry {
	entry, err := n.Observe(path)
	require.NoError(n.t, err)
	return entry
}

func (n *node) names(path string) []string {
	names, err := n.List(path)
	require.NoError(n.t, err)
	return names
}

func (n *node) entry(of Type, text string, mode uint32) Entry {
	entry := Entry{Type: of, Mode: mode}
	entry.UID, entry.GID = Self()
	switch of {
	case File:
		entry.Digest = n.host.Content.Add([]byte(text))
	case Symlink:
		entry.Target, entry.Mode = text, 0
	case Absent:
		return Entry{}
	}
	return entry
}

func (n *node) try(path string, to Entry) error {
	return n.Apply(n.t.Context(), []Write{{Path: path, To: to}})[0]
}

func (n *node) make(path string, to Entry) { require.NoError(n.t, n.try(path, to)) }

// tick waits until what was written so far is stamped earlier than what comes next.
func tick() {
	for now := time.Now().UnixNano(); fileClock() <= now; {
		time.Sleep(time.Millisecond)
	}
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
}
