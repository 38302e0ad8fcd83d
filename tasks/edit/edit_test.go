package edit

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

func TestConformance(t *testing.T) {
	block := textedit.Selector{Format: textedit.Block, Block: "b", Comment: "#"}
	for name, c := range map[string]struct {
		text     string
		selector textedit.Selector
		value    string
	}{
		"line":    {"a\n#Port 22\nb", textedit.Selector{Format: textedit.Line, Match: "Port"}, "Port 2\n"},
		"absent":  {"Port 1\na\nPort 2\n", textedit.Selector{Format: textedit.Line, Match: "Port", All: true}, ""},
		"block":   {"no final newline", block, textedit.BlockValue(block, "x")},
		"created": {"", block, textedit.BlockValue(block, "x")},
		"json":    {`{ "a":1 }`, textedit.Selector{Format: textedit.JSON, Keys: "b"}, "2\n"},
		"toml":    {"# a comment\nb = 1\n", textedit.Selector{Format: textedit.TOML, Keys: "b"}, "2\n"},
		"ini":     {"a=1\n", textedit.Selector{Format: textedit.INI, Keys: "b"}, "2\n"},
	} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				h := tasktest.NewHost(t)
				if c.text != "" {
					require.NoError(t, os.WriteFile(h.Root+"/conf", []byte(c.text), 0o640))
				}
				want := &Desired{Path: "/conf", Create: true}
				want.Set(h.Content, c.selector, "", c.value)
				newKind := func() tasks.Kind { return New(h, rootfs.New(h)) }
				return tasktest.Case{Kind: newKind(), NewKind: newKind, Host: h, ID: "edit:b", Want: want, Snapshot: tasktest.Tree(h.Root)}
			})
		})
	}
}
