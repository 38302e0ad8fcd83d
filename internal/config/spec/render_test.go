package spec_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"nodectl/internal/config/spec"
	"nodectl/internal/testing/seeded"
)

func render(t require.TestingT, s *spec.Merged, options spec.RenderOptions) string {
	var out strings.Builder
	require.NoError(t, spec.Render(&out, s, options))
	return out.String()
}

func requireRoundTrip(t require.TestingT, s *spec.Merged, asJSON bool) {
	text := render(t, s, spec.RenderOptions{ShowSecrets: true, JSON: asJSON})
	again, _, err := specFormat.Read([]spec.Input{{Name: "rendered", Base: "/elsewhere", Data: []byte(text)}}, spec.Options{})
	require.NoError(t, err, text)
	require.Equal(t, s.Digest()(), again.Digest()(), text)
}

func TestRenderIsPlain(t *testing.T) {
	s := read(t, "vars: {v: 1.30}\nswap: false\nsysctls: {a.b: 1}\nfiles: [{restarts: a, mode: 644, content: \"a\\nb\\n\", path: '/${v}/$${x}'}]")
	assert.Equal(t, `apiVersion: nodectl/v1
files:
  - path: /1.30/$${x}
    content: |
      a
      b
    mode: "0644"
    restarts: [a.service]
sysctls:
  a.b: "1"
swap: "off"
`, render(t, s, spec.RenderOptions{}))
	assert.True(t, json.Valid([]byte(render(t, s, spec.RenderOptions{JSON: true}))))
}

func TestRenderReadsBack(t *testing.T) {
	s := read(t, everything, `
addons: {inline: [{name: a, manifest: "a: ${b}", retire: {}}, {name: b, manifest: c, retire: {afterNodes: {}}}]}
services: [{name: b, health: {}}, {name: c, health: {exec: [a, "$${b}"]}}]
certificates: [{name: c, type: client, signer: {cert: /a, key: /b}, renewBefore: 90m}]`)
	requireRoundTrip(t, s, false)
	requireRoundTrip(t, s, true)
}

func TestRenderKeepsAnyText(t *testing.T) {
	awkward := rapid.SampledFrom([]string{
		"a", " ", "  ", "\n", "\n\n", "\t", "\r", "$", "${", "${a}", "}", "{}", "[", "#", ": ", "-", "---", "...", "'", `"`, `\`, "%", "*", "&", "!", "|", ",",
		"null", "~", "<<", "yes", "010", "1e3", "2001-01-01", "é", "🙂", "\u0085", "\u00a0", "\u2028", "\ufeff", "\x7f", "\x1b",
	})
	text := rapid.Map(rapid.SliceOfN(awkward, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
	seeded.Check(t, func(t *rapid.T) {
		s := &spec.Merged{Node: spec.Node{Role: "worker"}}
		for _, path := range []string{"/a", "/b ${c}", "/$${d}"} {
			content := text.Draw(t, "content") + rapid.SampledFrom([]string{"", "", "\x00", "\xff"}).Draw(t, "binary")
			s.Files = append(s.Files, spec.File{
				Path: path, Content: &content, Mode: new(spec.Mode(rapid.IntRange(0, 0o7777).Draw(t, "mode"))),
				OnChange: []spec.Command{{"/${bin}", text.Draw(t, "argument")}},
			})
			s.Services = append(s.Services, spec.Service{
				Name: strings.Repeat("s", len(path)) + ".service", DropIns: map[string]string{"a.conf": "x" + text.Draw(t, "drop-in")},
				Health: &spec.Health{Probe: spec.Probe{Exec: spec.Command{"a", text.Draw(t, "probe")}}},
			})
		}
		s.Services = s.Services[:2]
		requireRoundTrip(t, s, rapid.Bool().Draw(t, "json"))
	})
}

func TestSecretsAreMasked(t *testing.T) {
	for _, text := range []string{
		"files: [{path: /a, content: MARKER, secret: true}]",
		"files: [{path: /a, content: MARKER, mode: 640}]",
		"files: [{path: /a, contentBase64: /wD/MARKERAA, mode: 600}]",
		"files: [{path: /a, content: '-----BEGIN EC PRIVATE KEY----- MARKER'}]",
		"files: [{path: /a, content: '{clusters: [], users: [{user: {token: MARKER}}]}'}]",
		"files: [{path: /a, source: 'https://me:MARKER@example.com/a', sha256: " + sum + "}]",
		"files: [{path: /a, source: 'https://example.com/a?X-Amz-Signature=MARKER', sha256: " + sum + "}]",
		"services: [{name: a, secret: true, unit: \"[Service]\\nEnvironment=MARKER\", dropIns: {a: MARKER}}]",
		"addons: {inline: [{name: a, manifest: \"kind: ConfigMap\\n---\\nkind: List\\nitems: [{kind: Secret, data: {a: MARKER}}]\"}]}",
	} {
		for _, asJSON := range []bool{false, true} {
			s := read(t, text)
			assert.Contains(t, render(t, s, spec.RenderOptions{JSON: asJSON, ShowSecrets: true}), "MARKER")
			masked := render(t, s, spec.RenderOptions{JSON: asJSON})
			assert.NotContains(t, masked, "MARKER")
			for _, problem := range problems(t, masked) {
				assert.Contains(t, problem, "render again with --show-secrets")
			}
		}
	}
	for _, text := range []string{
		"files: [{path: /a, content: MARKER, mode: 600, secret: false}]",
		"addons: {inline: [{name: a, manifest: '{kind: ConfigMap, data: {Secret: MARKER}}'}]}",
	} {
		assert.Contains(t, render(t, read(t, text), spec.RenderOptions{}), "MARKER")
	}
}
