package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

// Each input has one fault, and must get one message: its place, then a part of its text.
var refusals = []struct{ input, place, message string }{
	// Syntax.
	{"files:\n\t- path: /a\n", "2:1", "indented with a tab"},
	{"files:\n  - path: /a\n    mode: 644\n\towner: root\n", "4:1", "indented with a tab"},
	{"files:\n  - path: /a\n  - path: /b\n  - path: /c\n   mode: 644\n  - path: /d\n", "5:4", "check the indentation"},
	{"files:\n  - path: /a\n    content: a: b\n", "3:5", `holds ": " in quotes`},
	{"files:\n  - path: \"/a\n  - path: /b\n", "2:3", "unclosed quote"},
	{"files:\n  - {path: /a/${x}/b}\n", "2:3", "put text with ${name} in quotes"},
	{"files:\n  - path: /a\n    content: \"C:\\dir\"\n", "3:5", "backslash is doubled"},
	{"files:\n  - path: /a\n    content: {{ value }}\n", "3:14", "write variables as ${name}"},
	{"files:\n  - path: /a\n    content: caf\xe9\n", "3:17", "not valid UTF-8"},
	{"files:\n  - path: /a\n    content: \x1b[0m\n", "3:14", "a control character"},
	{"files:\n  - path: /a\u00a0\n", "2:11", "no-break or invisible space"},
	{"files:\n  - path: /a\n    path: /b\n", "3:5", `duplicate key "path", first given on line 2`},
	{"files: &a [*a]\n", "1:12", "inside its own anchor"},
	{"files:\n  - {path: /a, <<: 3}\n", "2:5", "takes a map"},
	{"files: !include more.yaml\n", "1:8", "tags are not supported"},
	{`{"files": [], "files": []}`, "1:15", "duplicate key"},
	{"files:\u00a0[]\n\nswap: off\n", "1:7", "no-break space stands where"},
	{"```yaml\nfiles: []\n```\n", "1:1", "Markdown code fence"},
	{"{\n  // swap\n  \"swap\": \"off\"\n}\n", "2:1", "JSON has no comments"},
	{"version: 1.6.0\nsystemd: {}\n", "1:1", "variant is missing"},
	{"- path: /a\n", "1:1", "but this is a list"},
	{"apiVersion: nodectl/v2\n", "1:13", "expected nodectl/v1"},
	{"apiVersion: apps/v1\nkind: Deployment\n", "2:7", "Kubernetes objects go under addons"},
	{"apiVersion: v1\nkind: Secret\n", "2:7", "Kubernetes objects go under addons"},

	// Keys and shapes.
	{"Files: []\n", "1:1", `case-sensitive: did you mean "files"?`},
	{"files: [{pth: /a}]", "1:10", `did you mean "path"?`},
	{"files: [{path: /a, on_change: [x]}]", "1:20", `did you mean "onChange"?`},
	{"files: [{path: /a, notify: x}]", "1:20", `did you mean "restarts"?`},
	{"settings: {colour: red}", "1:12", "expected keepSpecs, metricsFile, allowRelease or reboot"},
	{"x-notes: plain", "1:1", "unknown key"},
	{"files: [{mode: 644}]", "1:9", "path is missing"},
	{"files: [/a]", "1:9", "expected `key: value` lines, found a single value"},
	{"files: [{path: [/a, /b]}]", "1:16", "expected a single value, found a list"},
	{"files:\n  - path: /a\n    content: #!/bin/sh\n", "3:13", "content has no value"},
	{"files: [{path: /a, content: {a: 1}}]", "1:29", "in quotes or under |"},
	{"sysctls:\n  vm.swappiness:\n", "2:3", "has no value"},

	// Values.
	{"files: [{path: /a, mode: 999}]", "1:26", "octal digits"},
	{"files: [{path: /a, mode: 17777}]", "1:26", "octal digits"},
	{"files: [{path: /a, mode: 64}]", "1:26", "octal digits"},
	{"files: [{path: /a, mode: u+x}]", "1:26", "octal digits"},
	{`{"files": [{"path": "/a", "mode": 420}]}`, "1:35", "ambiguous in JSON"},
	{"---\n" + `{"files": [{"path": "/a", "mode": 420},]}`, "2:35", "ambiguous in JSON"},
	{"files: [{path: /a, secret: maybe}]", "1:28", "expected true or false"},
	{"services: [{name: a, timeout: 30}]", "1:31", "duration with its unit"},
	{"services: [{name: a, timeout: -3s}]", "1:31", "duration with its unit"},
	{"services: [{name: a, timeout: 999999999d}]", "1:31", "duration with its unit"},
	{"services: [{name: a, timeout: 0s}]", "1:31", "more than zero"},
	{"settings: {keepSpecs: 0}", "1:23", "more than zero"},
	{"settings: {keepSpecs: 1.5}", "1:23", "whole number"},
	{"rollout: {maxUnavailable: 101%}", "1:27", "percentage"},
	{"rollout: {canary: {zone: a b}}", "1:19", "not a valid label"},
	{"rollout: {soak: 10}", "1:17", "with its unit"},
	{"rollout: {drain: }", "1:10", "drain: {}"},
	{"rollout: {drain: {timeout: 1h}}", "1:28", "at most 20m"},
	{"rollout: {windows: [{days: Mon-Fri, from: 2:00, to: 5:00}]}", "1:28", "write several as"},
	{"rollout: {windows: [{days: [], from: 2:00, to: 5:00}]}", "1:28", "lists nothing"},
	{"rollout: {windows: [{from: 2am, to: 5:00}]}", "1:28", "such as 02:00"},
	{"rollout: {windows: [{from: 2:00, to: 5:00, timeZone: Berlin}]}", "1:54", "Europe/Berlin"},
	{"addons: {wait: 1h}", "1:16", "at most 12m"},
	{"addons: {inline: [{name: a}]}", "1:19", "manifest or source"},
	{"addons: {inline: [{name: a, manifest: x, source: y}]}", "1:50", "keep one"},
	{"swap: on", "1:7", "only value is off"},

	// Files.
	{"files: [{path: etc/a}]", "1:16", "absolute path"},
	{"files: [{path: /etc/../a}]", "1:16", "must not hold .."},
	{"files: [{path: //}]", "1:16", "/ itself"},
	{"files: [{path: /" + strings.Repeat("n", 256) + "}]", "1:16", "more than 255 bytes"},
	{"files: [{path: /a, type: symlnk, target: b}]", "1:26", `did you mean "symlink"?`},
	{"files: [{path: /a, type: symlink}]", "1:26", "needs a target"},
	{"files: [{path: /a, target: b}]", "1:28", "needs `type: symlink`"},
	{"files: [{path: /a, type: absent, content: x}]", "1:43", "makes no sense"},
	{"files: [{path: /a, content: x, source: b}]", "1:40", "content and source are given together"},
	{"files: [{path: /a, contentBase64: '%%'}]", "1:35", "not valid base64"},
	{"files: [{path: /a, source: 'https://example.com/a'}]", "1:28", "needs sha256"},
	{"files: [{path: /a, source: 'ftp://example.com/a'}]", "1:28", "https://, http:// or s3://"},
	{"files: [{path: /a, source: []}]", "1:28", "lists nothing"},
	{"files: [{path: /a, source: b, sha256: abc}]", "1:39", "64 hexadecimal digits"},
	{"files: [{path: /a, source: b, expand: true}]", "1:39", "content only"},
	{"files: [{path: /a, source: b, member: ../c}]", "1:39", "inside the archive"},
	{"files: [{path: /a, source: b, extract: true}]", "1:40", "needs `type: directory`"},
	{"files: [{path: /a, member: b}]", "1:28", "needs a source"},
	{"files: [{path: /a, owner: 'root:root'}]", "1:27", "separate keys"},
	{"files: [{path: /a, after: [app.service]}]", "1:27", "expected task IDs"},
	{"files: [{path: /a, validate: nginx -t}]", "1:30", "list of arguments"},
	{"files: [{path: /a, onChange: [/bin/systemctl daemon-reload]}]", "1:30", "list of arguments"},
	{"assets: ['abc123@https://example.com/a.tgz']", "1:10", "must be a SHA-256"},
	{"assets: ['https://example.com/a.tgz']", "1:10", "needs sha256"},

	// Text that would change the meaning of a unit or of a file in sysctl.d or modules-load.d.
	{`files: [{path: "/a\nb"}]`, "1:16", "one line of text"},
	{`files: [{path: /a, restarts: "a, b"}]`, "1:30", "is not a unit name"},
	{"services: [{name: ../a}]", "1:19", "is not a unit name"},
	{"services: [{name: a, dropIns: {../b: ''}}]", "1:38", "plain file name"},
	{`mounts: [{path: /a, type: tmpfs, options: ["x\nExecStart=y"]}]`, "1:44", "one line of text"},
	{`mounts: [{path: /a, type: tmpfs, source: 'x\'}]`, "1:42", "end with a backslash"},
	{`mounts: [{path: /a, type: "tmpfs x"}]`, "1:27", "filesystem type"},
	{`sysctls: {a.b: "1\nkernel.panic=1"}`, "1:16", "one line of text"},
	{`sysctls: {"a.b=1": 1}`, "1:11", "is not a key"},
	{`sysctls: {"net.*.rp_filter": 1}`, "1:11", "is not a key"},
	{`sysctls: {"net/../../x": 1}`, "1:11", "is not a key"},
	{`kernelModules: [--force]`, "1:17", "a name has letters"},
	{`images: ["a b"]`, "1:10", "expected a reference"},

	// Services, probes and certificates.
	{"services: [{name: a, state: runnig}]", "1:29", `did you mean "running"?`},
	{"services: [{name: a, unit: ''}]", "1:28", "takes for a mask"},
	{"services: [{name: a, unit: '[Service] ExecStart=/bin/a'}]", "1:28", "under `unit: |`"},
	{"services: [{name: a, masked: true, state: running}]", "1:43", "masked unit cannot run"},
	{"services: [{name: a, creates: /b}]", "1:31", "needs `state: once`"},
	{"services: [{name: a@, state: running}]", "1:30", "template cannot run"},
	{"services: [{name: a, health: off}]", "1:30", "expected none"},
	{"services: [{name: a, health: {tcp: '80'}}]", "1:36", "host:port"},
	{"services: [{name: a, health: {http: localhost/x}}]", "1:37", "http:// or https://"},
	{"checks: [{tcp: ':22', exec: [a]}]", "1:29", "keep one probe"},
	{"checks: [{exec: []}]", "1:17", "expected a command"},
	{"checks: [{name: a}]", "1:10", "needs http, tcp or exec"},
	{"certificates: [{name: a, type: server}]", "1:16", "needs a signer"},
	{"certificates: [{name: a, type: client, signer: {cert: /a}}]", "1:48", "both cert and key"},
	{"certificates: [{name: a, type: ca, validity: 1d, renewBefore: 2d}]", "1:63", "shorter than validity"},
	{"certificates: [{name: a, type: ca, altNames: ['URI:spiffe://a/b']}]", "1:46", "or a prefix"},
	{"certificates: [{name: a, type: ca, altNames: ['a@b@c']}]", "1:46", "e-mail address"},
	{"certificates: [{name: a, type: ca, cert: /a, key: /a, certMode: 644}]", "1:65", "whose mode is keyMode"},
	{"certificates: [{name: a, type: ca, signer: {name: b, passphraseFile: /p}}]", "1:70", "needs cert and key"},
	{"files: [{path: /a, source: a, headers: {A: b}}]", "1:40", "needs an https:// or http:// source"},
	{"files: [{path: /a, source: a, sha512: abc}]", "1:39", "128 hexadecimal digits"},
	{"files: [{path: /a, source: a, member: b, decompress: true}]", "1:54", "is for a single file"},
	{"files: [{path: /a, content: a, decompress: true}]", "1:44", "needs a source"},
	{"certificates: [{name: a, type: ca, altNames: ['a:443']}]", "1:46", "without a port"},
	{"certificates: [{name: a, type: ca, altNames: [10.0.0.256]}]", "1:46", "one IP address"},

	// Variables and conditions.
	{"vars: {port: 1}\nfiles: [{path: '/${prot}'}]", "2:16", "did you mean ${port}?"},
	{"files: [{path: /a, expand: true, content: '${HOME}'}]", "1:43", "write $${ for a literal"},
	{"files: [{path: '/${a'}]", "1:16", "followed by a variable's name"},
	{"vars: {a: '${b}', b: '${a}'}\nfiles: [{path: '/${a}'}]", "2:16", "a -> b -> a"},
	{"vars: {node.ip: 1}", "1:8", "overridden with --set"},
	{"vars: {a: \"x\\ny\"}\nfiles: [{path: '/${a}'}]", "2:16", "one line of text"},
	{"files: [{path: /a, when: {arch: x86_64}}]", "1:33", "expected amd64"},
	{"files: [{path: /a, when: {hostname: }}]", "1:26", "lists nothing"},
	{"files: [{path: /a, source: }]", "1:9", "lists nothing"},
	{"files: [{path: /a, when: {role: []}}]", "1:33", "lists nothing"},
	{"files: [{path: /a, mode: 9, when: {arch: arm64}}]", "1:26", "octal digits"},
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals {
		found := problems(t, c.input)
		if assert.Len(t, found, 1, c.input) {
			place, message, _ := strings.Cut(found[0], ": ")
			assert.Equal(t, "a.yaml:"+c.place, place, c.input)
			assert.Contains(t, message, c.message, c.input)
		}
	}
}

func TestEveryProblemAtOnceInOrder(t *testing.T) {
	var places []string
	for _, problem := range problems(t, `services:
  - {name: a, state: up}
files:
  - path: a
    mode: 888
    conten: x
    source: https://example.com/a
`, "files:\n\t- broken\n", "swap: yes\n") {
		place, _, _ := strings.Cut(problem, ": ")
		places = append(places, place)
	}
	assert.Equal(t, []string{"a.yaml:2:22", "a.yaml:4:11", "a.yaml:5:11", "a.yaml:6:5", "a.yaml:7:13", "b.yaml:2:1", "c.yaml:1:7"}, places)
}

func TestNoDocumentsIsAnError(t *testing.T) {
	for _, text := range []string{"", "\n", "# nothing\n", "---\n---\n", "{}", "null", "[]", "apiVersion: kops.k8s.io/v1alpha2\nkind: InstanceGroup\n"} {
		assert.Contains(t, problems(t, text)[0], "holds no documents", "%q", text)
	}
	assert.Empty(t, read(t, "apiVersion: nodectl/v1").Files)
}

func TestMessagesQuoteNoValue(t *testing.T) {
	const secret = "hunter2hunter2"
	for _, format := range []string{
		"files:\n  - path: /a\n    content: *%s\n",
		"files:\n  - path: /a\n    content: !%s\n",
		"files: [{path: /a, content: user,%s}]",
		"files: [{path: /a, contentBase64: '%s!'}]",
		"files: [{path: /a, source: 'https://me:%s@example.com/a'}]",
		"files: [{path: /a, source: 'https://me:%s@exa mple.com/a'}]",
		"files: [{path: /a, expand: true, content: '${%s !}'}]",
		"files: [{path: /a, content: %s}, {path: /a, content: other}]",
		"files: [{path: /a, mode: '${token}', content: %s}]",
		"vars: {a: %s}\n---\nvars: {a: other}",
		"files: %s", "%s",
	} {
		_, warnings, err := specFormat.Read(inputs(fmt.Sprintf(format, secret)), spec.Options{Set: map[string]string{"token": secret}})
		require.Error(t, err, format)
		assert.NotContains(t, fmt.Sprint(err, warnings), secret, format)
	}
}

func TestASyntaxErrorIsNotBuriedUnderItsVariables(t *testing.T) {
	_, _, err := specFormat.Read(inputs("vars:\n\tdir: /srv\n", `files: [{path: "${dir}/a"}, {path: b}]`), spec.Options{})
	require.EqualError(t, err, "a.yaml:2:1: invalid YAML: this line is indented with a tab; indent with spaces\n"+
		"b.yaml:1:36: path: must be an absolute path, one that starts with /")
}

func TestAnEmptyFileAmongOthersGivesAWarning(t *testing.T) {
	_, warnings, err := specFormat.Read(inputs("swap: off", "", "# Nothing yet.\n"), spec.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"b.yaml: the file is empty, so what it declared before is released; if that is meant, delete it"}, warnings)
}

func TestWarnings(t *testing.T) {
	_, warnings, err := specFormat.Read(inputs(`vars: {port: 1}
files:
  - {path: /a, content: "${port}"}
  - {path: /b, content: "${port}", expand: false}
  - {path: /c, content: "${HOME}", onChange: [echo, "${port}"]}
  - {path: /d, mode: 420}
  - {path: /e, mode: 0420}
$schema: nodectl.schema.json
`), spec.Options{Set: map[string]string{"prot": "2", "port": "3"}})
	require.NoError(t, err)
	assert.Equal(t, []string{
		`--set "prot" has no effect: the spec neither declares nor uses that variable`,
		"a.yaml:3:25: ${port} is left as it is in content; add `expand: true` to replace it, or `expand: false` if that is meant",
		"a.yaml:5:53: ${port} is left as it is, since variables do not expand in onChange",
		"a.yaml:6:22: mode: 420 is read as octal, where other tools mean 0644 by it; write that, or 0420 if this is meant",
	}, warnings)
}
