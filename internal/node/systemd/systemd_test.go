package systemd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks/tasktest"
)

const vendor = "/usr/lib/systemd/system/"

// offline returns a manager of a root with some files. A text that begins with "-> " is a link.
func offline(t *testing.T, files map[string]string) *Manager {
	t.Helper()
	h := tasktest.NewHost(t)
	require.NoError(t, os.MkdirAll(h.Root+ConfigDir, 0o755))
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(h.Root+name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			require.NoError(t, os.Symlink(target, h.Root+name))
		} else {
			require.NoError(t, os.WriteFile(h.Root+name, []byte(text), 0o644))
		}
	}
	return New(h, rootfs.New(h))
}

func TestEnableAndDisable(t *testing.T) {
	units := map[string]string{
		vendor + "plain.service":              "[Install]\nWantedBy=a.target b.target\nRequiredBy=c.target\nUpheldBy=d.target\nAlias=other.service",
		vendor + "nick.service":               "-> short.service",
		vendor + "short.service":              "[Install]\nWantedBy=a.target",
		vendor + "static.service":             "[Service]\nExecStart=/bin/true",
		vendor + "ring.service":               "[Install]\nWantedBy=a.target\nAlso=ring.socket missing.socket",
		vendor + "ring.socket":                "[Install]\nWantedBy=sockets.target\nAlso=ring.service",
		vendor + "tty@.service":               "[Install]\nWantedBy=a.target\nDefaultInstance=one\nAlias=vt@.service",
		vendor + "bare@.service":              "[Install]\nWantedBy=a.target group@%i.target",
		vendor + "reset.service":              "[Install]\nWantedBy=a.target",
		ConfigDir + "/reset.service.d/1.conf": "[Install]\nWantedBy=\nWantedBy=b.target",
		vendor + "reset.service.d/1.conf":     "[Install]\nWantedBy=hidden.target",
		ConfigDir + "/linked.service":         "-> /opt/linked.service",
		"/opt/linked.service":                 "[Install]\nWantedBy=a.target",
	}
	for unit, links := range map[string]string{
		"plain.service":   "a.target.wants/plain.service b.target.wants/plain.service c.target.requires/plain.service d.target.upholds/plain.service other.service",
		"nick.service":    "a.target.wants/short.service",
		"static.service":  "",
		"ring.service":    "a.target.wants/ring.service sockets.target.wants/ring.socket",
		"tty@.service":    "a.target.wants/tty@one.service vt@.service",
		"tty@two.service": "a.target.wants/tty@two.service vt@two.service",
		"bare@x.service":  "a.target.wants/bare@x.service group@x.target.wants/bare@x.service",
		"bare@.service":   "group@.target.wants/bare@.service",
		"reset.service":   "b.target.wants/reset.service",
		"linked.service":  "a.target.wants/linked.service",
	} {
		t.Run(unit, func(t *testing.T) {
			m := offline(t, units)
			tree := tasktest.Tree(m.host.Root)
			before := tree(t)
			require.NoError(t, m.Enable(t.Context(), unit))
			_, e, err := m.Describe(unit)
			require.NoError(t, err)
			var made []string
			for _, link := range e.Present.With(e.AlsoPresent...) {
				made = append(made, strings.TrimPrefix(link.Path, ConfigDir+"/"))
				require.FileExists(t, m.host.Root+link.Target)
			}
			require.Equal(t, links, strings.Join(made, " "))
			require.NoError(t, m.Disable(t.Context(), unit))
			require.Equal(t, before, tree(t))
		})
	}
}

func TestEnableRefuses(t *testing.T) {
	m := offline(t, map[string]string{
		vendor + "masked.service":      "[Install]\nWantedBy=a.target",
		ConfigDir + "/masked.service":  "-> /dev/null",
		ConfigDir + "/empty.service":   "",
		vendor + "rival.service":       "[Install]\nAlias=display.service",
		ConfigDir + "/display.service": "-> " + vendor + "holder.service",
		vendor + "short.service":       "[Install]\nWantedBy=multi-user",
		vendor + "host.service":        "[Install]\nWantedBy=%H.target",
		vendor + "wrong.service":       "[Install]\nAlias=wrong.socket",
		vendor + "ping.service":        "-> pong.service",
		vendor + "pong.service":        "-> ping.service",
	})
	for unit, problem := range map[string]string{
		"masked.service": "is masked", "empty.service": "is masked", "none.service": "no such unit", "rival.service": "holder.service is there", "ping.service": "loop",
		"short.service": "WantedBy=multi-user: expected", "host.service": "%H cannot be expanded", "wrong.service": "ends in .service",
	} {
		require.ErrorContains(t, m.Enable(t.Context(), unit), problem)
	}
	require.ErrorIs(t, m.Start(t.Context(), "rival.service"), ErrOffline)
}

func TestDisableNeedsNoUnitFile(t *testing.T) {
	m := offline(t, map[string]string{ConfigDir + "/a.target.wants/gone.service": "-> " + ConfigDir + "/gone.service"})
	require.NoError(t, m.Disable(t.Context(), "gone.service"))
	require.NoDirExists(t, m.host.Root+ConfigDir+"/a.target.wants")
}

func TestParse(t *testing.T) {
	long := strings.Repeat("--flag ", 1000) + "end"
	s := Parse("Stray=1\n[Service]\r\n# Type=a\nType = oneshot \nnonsense\nExecStart=" + long + "\n[Unit]\nAfter=a.service\\\n; comment\n  %p.socket\nAfter=c.service\\")
	require.Equal(t, "oneshot", s.Value("Service", "Type"))
	require.Equal(t, long, s.Value("Service", "ExecStart"))
	require.Equal(t, []string{"a.service", "b.socket", "c.service"}, s.Units("b@1.service", "Unit", "After"))
	require.Len(t, s, 4)
}

func TestPresetsOfInstancesNameTheirTemplate(t *testing.T) {
	m := offline(t, map[string]string{
		vendor + "tty@.service":                       "[Install]\nWantedBy=a.target\nDefaultInstance=one",
		vendor + "vt@.service":                        "[Install]\nWantedBy=a.target\nDefaultInstance=one",
		vendor + "pty@.service":                       "[Install]\nWantedBy=a.target\nDefaultInstance=one",
		ConfigDir + "/a.target.wants/pty@one.service": "-> " + vendor + "pty@.service",
	})
	presets := Presets{"tty@one.service": PresetDisable, "vt@two.service": PresetDisable, "pty@two.service": PresetEnable}
	require.NoError(t, m.SetPresets(t.Context(), presets))
	text, err := os.ReadFile(m.host.Root + PresetFile)
	require.NoError(t, err)
	require.Contains(t, string(text), presetHeader+"enable pty@.service one two\ndisable tty@.service\n"+unitsHeader)
	read, err := m.Presets()
	require.NoError(t, err)
	require.Equal(t, presets, read)
}

func TestMessagesSince(t *testing.T) {
	const entries = `{"__REALTIME_TIMESTAMP":"999999","MESSAGE":"old"}
{"__REALTIME_TIMESTAMP":"1000000","MESSAGE":"plain"}
{"__REALTIME_TIMESTAMP":"1000001","MESSAGE":[99,97,102,233]}
`
	require.Equal(t, "plain\ncaf?\n", messagesSince(entries, time.Unix(1, 0)))
}

func TestParseVersion(t *testing.T) {
	for text, want := range map[string]int{`"252.39-1~deb12u1"`: 252, `"v243-4.fc31"`: 243, `"systemd 219"`: 219} {
		version, err := parseVersion(text)
		require.NoError(t, err)
		require.Equal(t, want, version)
	}
}

func TestInControlGroup(t *testing.T) {
	require.True(t, inControlGroup("0::/system.slice/nodectl.service\n", "nodectl.service"))
	require.True(t, inControlGroup("4:cpu:/\n1:name=systemd:/system.slice/a.service/child\n", "a.service"))
	require.False(t, inControlGroup("0::/system.slice/my-nodectl.service\n", "nodectl.service"))
	require.False(t, inControlGroup("4:cpu:/system.slice/a.service\n0::/user.slice\n", "a.service"))
}
