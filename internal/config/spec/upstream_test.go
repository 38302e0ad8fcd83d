package spec_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/control/env"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
)

// upstreamCase is what one of Butane's or Gardener's own examples must do under a root.
type upstreamCase struct {
	// refusals are what the example alone is refused with, one for each problem.
	refusals []string
	// beside are the files that it lacks.
	beside map[string]string
	// node is every file that applying it leaves, as mode and text. Nil means that it cannot be applied.
	node map[string]string
}

const (
	unitFolder     = "/etc/systemd/system/"
	missingSecret  = "Secret containerd-preconf-script with the key preconf-script.sh is missing"
	suppliedSecret = "{apiVersion: v1, kind: Secret, metadata: {name: containerd-preconf-script}, stringData: {preconf-script.sh: script}}"
)

var upstreamCases = map[string]upstreamCase{
	"05-files.bu": {node: map[string]string{"/opt/file": "644 Hello, world!"}},
	"06-files.bu": {}, // It is read, but applying it needs the network.
	"07-files.bu": {
		refusals: []string{"local-file3: no such file"},
		beside:   map[string]string{"local-file3": "three"},
		node:     map[string]string{"/opt/file3": "644 three"},
	},
	"08-trees-files.bu": {
		refusals: []string{"tree: no such file"},
		beside:   map[string]string{"tree/overridden-file": "a", "tree/sub/other": "b"},
		node:     map[string]string{"/etc/files/overridden-file": "600 a", "/etc/files/sub/other": "644 b"},
	},
	"20-units.bu": {node: map[string]string{unitFolder + "serial-getty@ttyS0.service.d/autologin.conf": "644 lines 9-12"}},
	"21-units.bu": {node: map[string]string{
		unitFolder + "hello.service":                         "644 lines 8-15",
		unitFolder + "multi-user.target.wants/hello.service": "link " + unitFolder + "hello.service",
	}},
	"22-units.bu": {
		refusals: []string{"example.service: no such file", "example.conf: no such file"},
		beside:   map[string]string{"example.service": "[Install]\nWantedBy=multi-user.target\n", "example.conf": "[Service]\n"},
		node: map[string]string{
			unitFolder + "example.service":                  "644 [Install]\nWantedBy=multi-user.target\n",
			unitFolder + "rpm-ostreed.service.d/proxy.conf": "644 [Service]\n",
		},
	},
	"23-quadlets.bu":       {refusals: []string{"systemd.quadlets is not supported"}},
	"empty-provision.yaml": {node: map[string]string{}},
	"gardenlinux.yaml": {
		refusals: []string{missingSecret},
		beside:   map[string]string{"secret.yaml": suppliedSecret},
		node: map[string]string{
			"/var/lib/example/preconf-script.sh":                      "755 script",
			"/etc/sysctl.d/99-k8s-general.conf":                       "644 lines 29-31",
			unitFolder + "containerd.service.d/preconfig-script.conf": "600 lines 14-15",
			unitFolder + "multi-user.target.wants/containerd.service": "link /usr/lib/systemd/system/containerd.service",
		},
	},
	// These two are read, but their image needs a registry.
	"reconstructed-worker.yaml":        {},
	"reconstructed-worker-secret.yaml": {},
	"memoryonegardenlinux.yaml":        {refusals: []string{missingSecret, "spec.providerConfig is not supported"}},
}

func TestUpstreamConfigsApplyOrSayWhyNot(t *testing.T) {
	for _, name := range slices.Concat(upstream(t, "butane/examples/*"), upstream(t, "gardener*/osc/*")) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			c, known := upstreamCases[filepath.Base(name)]
			require.True(t, known)
			example, err := filepath.Abs(name)
			require.NoError(t, err)
			root := writeFiles(t, map[string]string{"usr/lib/systemd/system/containerd.service": "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"})

			if c.refusals == nil {
				_, _, err := readPath(example)
				require.NoError(t, err)
			} else {
				refused := apply(t, root, example).Error
				require.NotNil(t, refused)
				assert.Len(t, strings.Split(refused.Message, "\n"), len(c.refusals))
				for _, refusal := range c.refusals {
					assert.Contains(t, refused.Message, refusal)
				}
				assert.Empty(t, filesUnder(t, root))
			}
			if c.node == nil {
				return
			}
			folder := writeFiles(t, c.beside)
			sources := []string{filepath.Join(folder, filepath.Base(name))}
			require.NoError(t, os.Symlink(example, sources[0]))
			if c.beside["secret.yaml"] != "" {
				sources = append(sources, filepath.Join(folder, "secret.yaml"))
			}
			require.Nil(t, apply(t, root, sources...).Error)
			assert.Equal(t, withLinesOf(t, example, c.node), filesUnder(t, root))
			assert.EqualValues(t, "unchanged", apply(t, root, sources...).Result)
		})
	}
}

func apply(t *testing.T, root string, sources ...string) *report.Report {
	t.Helper()
	e := env.New(env.Options{Root: root, StateDir: root + "-state", Sources: sources, Now: time.Now, NoNetwork: true})
	defer e.Close()
	return runner.New(e).Apply(t.Context(), runner.ApplyOptions{}).Report()
}

// withLinesOf replaces "lines 9-12" with those lines of the example, without their indentation.
func withLinesOf(t *testing.T, example string, files map[string]string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(example)
	require.NoError(t, err)
	lines, filled := slices.Collect(strings.Lines(string(text))), map[string]string{}
	for path, want := range files {
		var mode string
		var first, last int
		if _, err := fmt.Sscanf(want, "%s lines %d-%d", &mode, &first, &last); err == nil {
			want = mode + " "
			for _, line := range lines[first-1 : last] {
				want += strings.TrimLeft(line, " ")
			}
		}
		filled[path] = want
	}
	return filled
}

// filesUnder lists all but the folders and the vendor's /usr.
func filesUnder(t *testing.T, root string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		path := strings.TrimPrefix(name, root)
		// The preset file is nodectl's own way to keep an image's units enabled, and no part of the config.
		if err != nil || info.IsDir() || strings.HasPrefix(path, "/usr/") || strings.HasSuffix(path, "/00-nodectl.preset") {
			return err
		}
		if target, err := os.Readlink(name); err == nil {
			files[path] = "link " + target
			return nil
		}
		text, err := os.ReadFile(name)
		files[path] = fmt.Sprintf("%o %s", info.Mode(), text)
		return err
	}))
	return files
}
