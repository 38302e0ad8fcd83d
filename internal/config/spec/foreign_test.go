package spec_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

const (
	oscHead   = "apiVersion: extensions.gardener.cloud/v1alpha1\nkind: OperatingSystemConfig\n"
	sampleOSC = oscHead + `spec:
  units:
    - {name: kubelet.service, command: start, content: "[Service]\nExecStart=/k ${ARGS}\n", filePaths: [/a, /c, /elsewhere]}
    - {name: old.service, enable: false}
    - {name: paused.service, command: stop}
    - {name: getty@.service, dropIns: [{name: a.conf, content: ""}]}
  files:
    - {path: /a, content: {inline: {data: "${HOME}"}}}
    - {path: /b, permissions: 493, hostName: web-1, content: {inline: {encoding: b64, data: aGk=}}}
    - {path: /elsewhere, hostName: db-1, content: {inline: {data: x}}}
status:
  observedGeneration: 1
  extensionFiles: [{path: /c, permissions: 0644, content: {secretRef: {name: s, dataKey: k}}}]
  extensionUnits:
    - {name: old.service, enable: true, filePaths: [/a], dropIns: [{name: b.conf, content: "# b"}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: c2VjcmV0}}
`
	butaneHead   = "variant: flatcar\nversion: 1.1.0\n"
	sampleButane = butaneHead + `storage:
  directories: [{path: /d, mode: 448, user: {name: core}}]
  files:
    - {path: /a, contents: {inline: "${HOME}\n"}, append: [{source: "data:,b%20c+"}], group: {id: 0}}
    - {path: /b, overwrite: true, mode: 0o755, contents: {source: "https://example.com/b", verification: {hash: sha256-` + sum + `}}}
    - {path: /c}
  links: [{path: /l, target: ../a, hard: false}]
  disks: []
systemd:
  units:
    - {name: boot.service, enabled: true, contents: "[Install]\nWantedBy=multi-user.target\n"}
    - {name: halt.service, enabled: true, contents: "[Install]\nWantedBy=shutdown.target\n"}
    - {name: idle.service, contents: "[Install]\nWantedBy=multi-user.target\n"}
    - {name: gone.service, mask: true}
`
)

func requireMeans(t *testing.T, own string, s *spec.Merged) {
	t.Helper()
	options := spec.RenderOptions{ShowSecrets: true}
	require.Equal(t, render(t, read(t, own), options), render(t, s, options))
}

func TestOperatingSystemConfig(t *testing.T) {
	requireMeans(t, `
files:
  - {path: /a, content: "${HOME}", mode: 600, restarts: [kubelet, old]}
  - {path: /b, content: hi, mode: 755}
  - {path: /c, content: secret, mode: 644, secret: true, restarts: [kubelet]}
services:
  - {name: kubelet, unit: "[Service]\nExecStart=/k ${ARGS}\n", state: running, enabled: true, secret: true}
  - {name: old, state: running, enabled: true, dropIns: {b: "# b"}, secret: true}
  - {name: paused, state: stopped, enabled: true, secret: true}
  - {name: getty@, enabled: true, dropIns: {a: ""}, secret: true}
`, read(t, sampleOSC))
}

func TestButane(t *testing.T) {
	requireMeans(t, `
files:
  - {path: /d, type: directory, mode: 700, owner: core}
  - {path: /a, content: "${HOME}\nb c+", mode: 644, group: 0}
  - {path: /b, source: "https://example.com/b", sha256: `+sum+`, mode: 755, replace: true}
  - {path: /c}
  - {path: /l, type: symlink, target: ../a}
services:
  - {name: boot, unit: "[Install]\nWantedBy=multi-user.target\n", passive: true, enabled: true, state: running}
  - {name: halt, unit: "[Install]\nWantedBy=shutdown.target\n", passive: true, enabled: true}
  - {name: idle, unit: "[Install]\nWantedBy=multi-user.target\n", passive: true}
  - {name: gone, masked: true}
`, read(t, sampleButane))
}

func gzipURL(t *testing.T, data []byte) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return "data:;base64," + base64.StdEncoding.EncodeToString(packed.Bytes())
}

func TestButaneCompression(t *testing.T) {
	const format = butaneHead + "storage: {files: [{path: /a, contents: {source: %q, compression: gzip, verification: {hash: sha512-%x}}}]}"
	hash := sha512.Sum512([]byte("plain"))
	assert.Equal(t, "plain", *read(t, fmt.Sprintf(format, gzipURL(t, []byte("plain")), hash)).Files[0].Content)
	assert.Contains(t, problems(t, fmt.Sprintf(format, gzipURL(t, []byte("other")), hash))[0], "is not the sha256-HEX or sha512-HEX of the contents")
	assert.Contains(t, problems(t, fmt.Sprintf(format, gzipURL(t, make([]byte, spec.MaxSize+1)), hash))[0], "64 MiB, which is the limit")
}

func TestButaneTrees(t *testing.T) {
	dir := writeFiles(t, map[string]string{"tree/bin/run": "", "tree/etc/a": "", "tree/etc/b": "", "node.bu": butaneHead + `storage:
  trees: [{local: tree}]
  files: [{path: /etc/b, mode: 0600}]
`})
	require.NoError(t, os.Chmod(filepath.Join(dir, "tree/bin/run"), 0o700))
	require.NoError(t, os.Symlink("a", filepath.Join(dir, "tree/etc/link")))
	s, _, err := readPath(filepath.Join(dir, "node.bu"))
	require.NoError(t, err)
	assert.True(t, s.ReadsFiles())
	requireMeans(t, strings.ReplaceAll(`files:
  - {path: /etc/b, source: TREE/etc/b, mode: 600}
  - {path: /bin/run, source: TREE/bin/run, mode: 755}
  - {path: /etc/a, source: TREE/etc/a, mode: 644}
  - {path: /etc/link, type: symlink, target: a}
`, "TREE", dir+"/tree"), s)
}

func TestForeignRefusalsNameTheField(t *testing.T) {
	for text, want := range map[string]string{
		butaneHead + "storage: {disks: [{device: /dev/sda}]}":                             "3:18: storage.disks is not supported",
		butaneHead + "kernel_arguments: {should_exist: [a]}":                              "3:19: kernel_arguments is not supported",
		butaneHead + "storage: {links: [{path: /a, target: /b, hard: true}]}":             "3:48: links.hard is not supported",
		butaneHead + "storage: {links: [{path: /a, target: ''}]}":                         "target is missing",
		butaneHead + "storage: {files: [{path: /a, append: [{inline: b}]}]}":              "3:38: append without contents is not supported",
		butaneHead + "storage: {files: [{path: /a, contents: {source: 'https://a/b'}}]}":  "needs verification.hash",
		butaneHead + "storage: {files: [{path: /a, contents: {local: ../b}}]}":            "leads out of the config's folder",
		butaneHead + "storage: {files: [{path: /a}], directories: [{path: /a}]}":          "/a is declared differently",
		butaneHead + "systemd: {units: [{name: app}]}":                                    "3:26: name: expected a unit's name with its suffix",
		"variant: openshift\nversion: 1.0.0":                                              "1:10: variant: expected fcos or flatcar",
		oscHead + "spec: {files: [{path: /a, content: {imageRef: {image: b}}}]}":          "filePathInImage is missing",
		oscHead + "spec: {files: [{path: /a, content: {}}]}":                              "expected one of inline, secretRef and imageRef",
		oscHead + "spec: {files: [{path: /a, content: {inline: {encoding: gzip}}}]}":      "encoding: expected b64",
		oscHead + "spec: {files: [{path: /a, permissions: 0999, content: {inline: {}}}]}": "permissions: expected a number",
		oscHead + "spec: {files: [{path: /, content: {inline: {}}}]}":                     "/ itself cannot be managed",
		oscHead + "spec: {units: [{name: a.service, filePaths: [/a]}]}":                   "/a is not among the files",
		oscHead + "spec: {criConfig: {name: docker, cgroupDriver: systemd}}":              "criConfig.name: expected containerd",
	} {
		found := problems(t, text)
		assert.Len(t, found, 1, text)
		assert.Contains(t, found[0], want, text)
	}
}

func TestForeignWarnings(t *testing.T) {
	s, warnings, err := specFormat.Read(inputs(butaneHead+"storage: {files: [{path: /a, mode: 644, overwrit: true}, {path: /b, mode: 420}]}"), spec.Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 0o1204, *s.Files[0].Mode)
	assert.Equal(t, []string{
		"a.yaml:3:36: mode: 644 is decimal in this format and means 1204; write 0644 if octal was meant",
		`a.yaml:3:41: unknown key "overwrit" is ignored; did you mean "overwrite"?`,
	}, warnings)
}

func TestButaneRemoteSources(t *testing.T) {
	sum := strings.Repeat("ab", 64)
	s := read(t, butaneHead+`storage: {files: [{path: /a, contents: {source: "https://a.invalid/a.gz", compression: gzip,
  verification: {hash: sha512-`+sum+`}, http_headers: [{name: Accept, value: a}, {name: Accept, value: b}]}}]}`)
	requireMeans(t, `files: [{path: /a, mode: 644, source: "https://a.invalid/a.gz", decompress: true, sha512: `+sum+`, headers: {Accept: "a, b"}}]`, s)
	requireRoundTrip(t, s, false)
}

func TestGardenersCompressedContent(t *testing.T) {
	_, data, _ := strings.Cut(gzipURL(t, []byte("plain")), ",")
	s := read(t, oscHead+"spec: {files: [{path: /a, content: {inline: {encoding: gzip+b64, data: '"+data+"'}}}]}")
	assert.Equal(t, "plain", *s.Files[0].Content)
}
