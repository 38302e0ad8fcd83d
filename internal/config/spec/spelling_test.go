package spec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"nodectl/internal/config/spec"
)

func TestUTF32IsRefusedWithAdvice(t *testing.T) {
	for _, order := range []utf32.Endianness{utf32.LittleEndian, utf32.BigEndian} {
		for _, mark := range []utf32.BOMPolicy{utf32.UseBOM, utf32.IgnoreBOM} {
			text, err := utf32.UTF32(order, mark).NewEncoder().String("apiVersion: nodectl/v1\n")
			require.NoError(t, err)
			_, _, err = specFormat.Read([]spec.Input{{Name: "a.yaml", Data: []byte(text)}}, spec.Options{})
			assert.ErrorContains(t, err, "UTF-32; save it as UTF-8")
		}
	}
}

func TestWaysOfSavingMeanTheSame(t *testing.T) {
	clean := everything + "---\nfiles:\n  - path: /etc/motd\n    content: |\n      grüß 🙂\n      dich\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(windows)
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"CRLF":             windows,
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"BOM after cat":    strings.ReplaceAll(clean, "---\n", "\ufeff---\n"),
		"UTF-16LE":         encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":         encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16 unmarked":  encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"no final newline": strings.TrimSuffix(clean, "\n"),
		"comments":         "# a node\n\n---\n# more\n" + clean,
		"directive":        "%YAML 1.2\n---\n" + clean + "...\n",
		"empty documents":  "---\n---\n" + clean + "---\n\n---\n{}\n",
		"empty sections":   clean + "services:\nmounts: []\nimages: {}\nsysctls: {}\nsettings:\nnode: {}\ncluster:\n",
		"given twice":      clean + "---\n" + clean,
	} {
		assert.Equal(t, read(t, clean).Digest()(), read(t, text).Digest()(), name)
	}
}

func TestWaysOfTypingMeanTheSame(t *testing.T) {
	for _, ways := range [][]string{
		{"files: [{path: /a, mode: 644}]", "files: [{path: /a, mode: 0644}]", `files: [{path: /a, mode: "0644"}]`, "files: [{path: /a, mode: 0o644}]",
			`{"files": [{"path": "\/a", "mode": "644", "content": null}]}`, "files: {path: /a/, type: file, mode: '644', owner: , validate: [], onChange: [[]]}"},
		{"files: [{path: /a, content: 🙂}]", "{\n\t\"files\": [{\"path\": \"/a\", \"content\": \"\\ud83d\\ude42\"}]\n}", "files: [{path: /a, contentBase64: 8J+Z gg}]",
			`[{"files": [{"path": "/a", "content": "🙂"}]}, {}]`, `{} {"files": [{"path": "/a", "content": "🙂"}]}`, "{files: [{path: /a, content: 🙂}]}"},
		{"files: [{path: /a, secret: true, replace: false}]", "files: [{path: /a, secret: yes, replace: No}]", `files: [{path: /a, secret: "ON"}]`},
		{"files: [{path: /a, content: '1.30', owner: '0'}]", "files: [{path: /a, content: 1.30, owner: 0}]", `{"files": [{"path": "/a", "content": 1.30, "owner": 0}]}`},
		{"files: [{path: /a, restarts: [a.service], onChange: [[a, '{}', 'null']]}]", "files: [{path: /a, restarts: a, onChange: [a, {}, null]}]"},
		{"files: [{path: /a, source: /specs/node/b}]", "files: [{path: /a, source: [./b]}]", "files: [{path: /a, source: 'file:///specs/node/b'}]"},
		{"files: [{path: /a, mode: 600, owner: me}, {path: /b, mode: 640, owner: me}]",
			"files: [&a {path: /a, mode: 600, owner: me}, {<<: *a, path: /b, mode: 640}]",
			"x-own: &own {owner: me, mode: 600}\nx-more: &more {mode: 640}\nfiles: [{path: /a, <<: *own}, {<<: [*more, *own], path: /b}]"},
		{"services: [{name: a, timeout: 36h}]", "services: [{name: a.service, timeout: 1d12h}]", "services: [{name: a, timeout: 1.5d, dropIns: {}}]"},
		{"swap: off", "swap: 'off'", `{"swap": false}`},
		{"sysctls: {a.b: 1, c.d: 2}", "sysctls: {c.d: '2', a.b: 1}", "sysctls: {c.d: 2}\n---\nsysctls: {a.b: 1, c.d: 2}"},
		{"assets: [{source: 'https://a/b@c', sha256: " + sum + "}]", "assets: " + strings.ToUpper(sum) + "@https://a/b@c"},
	} {
		for _, way := range ways[1:] {
			assert.Equal(t, read(t, ways[0]).Digest()(), read(t, way).Digest()(), way)
		}
	}
}

func TestModesAreOctal(t *testing.T) {
	for text, want := range map[string]spec.Mode{"644": 0o644, "420": 0o420, `"4755"`: 0o4755, "01777": 0o1777, "000": 0} {
		assert.Equal(t, want, *read(t, "files: [{path: /a, mode: "+text+"}]").Files[0].Mode, text)
	}
}

func TestDifferentMeaningsHaveDifferentDigests(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{
		"files: []", "files: [{path: /a}]", "files: [{path: /a, content: ''}]", "files: [{path: /a, content: a}]",
		"files: [{path: /a, mode: 000}]", "files: [{path: /a, secret: false}]", "files: [{path: /a, owner: a}]", "files: [{path: /a, group: a}]",
		"files: [{path: /a, onChange: [[a, b]]}]", "files: [{path: /a, onChange: [[a], [b]]}]", "files: [{path: /a, onChange: [[ab]]}]",
		"services: [{name: a}]", "services: [{name: a, health: none}]", "services: [{name: a, health: {settle: 0s}}]",
		"sysctls: {a.b: c}", "sysctls: {a.b: d}", "images: [a]", "kernelModules: [a]", "node: {role: control-plane}",
	} {
		digest := read(t, text).Digest()()
		assert.Empty(t, seen[digest], text)
		seen[digest] = text
	}
}

// A digest that changed between releases would lift every hold.
func TestDigestIsStable(t *testing.T) {
	assert.Equal(t, "0c33e3417712ad0377ff5951fbf0197bc04baf492017dc2e00ea58ec4dab81dc", read(t, everything).Digest()())
}

func TestMerging(t *testing.T) {
	s := read(t, "files: [{path: '/${name}'}]\nsettings: {keepSpecs: 3}\nkernelModules: [a]",
		"vars: {name: a}\nfiles: [{path: /b}, {path: /a}]\nsettings: {allowRelease: yes, keepSpecs: 3}\nkernelModules: [b, a]")
	assert.Equal(t, read(t, "files: [{path: /a}, {path: /b}]\nsettings: {keepSpecs: 3, allowRelease: true}\nkernelModules: [a, b]").Digest()(), s.Digest()())

	for _, c := range [][3]string{
		{"files: [{path: /a}]", "files: [{path: /a/, mode: 600}]", "b.yaml:1:9: files: /a is declared differently here and at a.yaml:1:9"},
		{"services: [{name: a}]", "services: [{name: a.service, masked: no}]", "b.yaml:1:12: services: a.service is declared differently here and at a.yaml:1:12"},
		{"sysctls: {a.b: 1}", "sysctls: {a.b: 2}", "b.yaml:1:16: sysctls.a.b is declared differently here and at a.yaml:1:16"},
		{"vars: {a: 1}", "vars: {a: 2}", "b.yaml:1:11: vars.a is declared differently here and at a.yaml:1:11"},
		{"node: {warm: no}", "node: {warm: yes}", "b.yaml:1:14: warm is declared differently here and at a.yaml:1:14"},
	} {
		assert.Contains(t, strings.Join(problems(t, c[0], c[1]), "\n"), c[2])
	}
}

func TestWhen(t *testing.T) {
	s := read(t, `files:
  - {path: /a, content: intel, when: {arch: amd64}}
  - {path: /a, content: arm, when: {arch: [arm64, arm]}}
  - {path: /b, when: {role: control-plane, hostname: [db-*, "WEB-?"]}}
  - {path: /c, when: {role: control-plane, hostname: db-1}}
  - {path: /d, when: {role: worker}}
`, "node: {role: control-plane}")
	assert.Equal(t, read(t, "node: {role: control-plane}\nfiles: [{path: /a, content: intel}, {path: /b}]").Digest()(), s.Digest()())
}

func TestSetIsTakenLiterally(t *testing.T) {
	s, _, err := specFormat.Read(inputs("vars: {a: 1, b: '<${a}>'}\nfiles: [{path: /a, expand: true, content: '${b}'}]"), spec.Options{Set: map[string]string{"a": "${b}"}})
	require.NoError(t, err)
	assert.Equal(t, "<${b}>", *s.Files[0].Content)
}

func TestRelativeSources(t *testing.T) {
	text := []byte("files: [{path: /a, source: ../my file, sha256: " + sum + "}]")
	s, _, err := specFormat.Read([]spec.Input{{Name: "n", Base: "https://example.com/specs/node", Data: text}}, spec.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"https://example.com/specs/my%20file"}, s.Files[0].Source)

	for _, base := range []string{"", "k8s://kube-system"} {
		_, _, err = specFormat.Read([]spec.Input{{Name: "n", Base: base, Data: text}}, spec.Options{})
		assert.ErrorContains(t, err, "n:1:28: source: is relative, but this spec comes from no folder")
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func TestReadPath(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"20.yml": "b", "30.json": "c", "..2026_01_05/10.yaml": "a",
		".hidden.yaml": "", "20.yml~": "", "#20.yml#": "", "20.yml.bak": "", "20.yml.dpkg-old": "", "README.md": "", "sub.yaml/x.yaml": "",
	})
	// The kubelet mounts a ConfigMap this way, and Emacs locks a file with a dangling link.
	for link, target := range map[string]string{"..data": "..2026_01_05", "10.yaml": "..data/10.yaml", ".#20.yml": "nowhere"} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	found, err := spec.ReadPath(dir)
	require.NoError(t, err)
	assert.Equal(t, []spec.Input{
		{Name: dir + "/10.yaml", Base: dir, Data: []byte("a")},
		{Name: dir + "/20.yml", Base: dir, Data: []byte("b")},
		{Name: dir + "/30.json", Base: dir, Data: []byte("c")},
	}, found)

	require.NoError(t, os.Remove(filepath.Join(dir, "..data")))
	_, err = spec.ReadPath(dir)
	require.EqualError(t, err, "cannot read "+dir+"/10.yaml: no such file or directory")
	_, err = spec.ReadPath(t.TempDir())
	require.ErrorContains(t, err, "holds no documents")
}
