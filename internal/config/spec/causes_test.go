package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

func TestAValidateThatCannotSeeTheNewContentGivesAWarning(t *testing.T) {
	file := func(validate string) string {
		return "files: [{path: /etc/a.conf, content: x, validate: " + validate + "}]"
	}
	service := func(validate string) string { return "services: [{name: a, validate: " + validate + "}]" }
	for text, want := range map[string]string{
		file(`[nginx, -t]`):                      `validate has no "{}"`,
		file(`[visudo, -cf, "%s"]`):              `%s is passed on as it is; write "{}" in its place`,
		file(`[sh, -c, "sshd -t -f %s"]`):        `%s is passed on as it is`,
		file(`[app, "--config=%{path}"]`):        `%{path} is passed on as it is`,
		file(`[app, -f, "%"]`):                   `% is passed on as it is`,
		file(`[app, --config=/etc/a.conf]`):      `checks the old file`,
		service(`[app, -f, "{}"]`):               `{} is passed on as it is in a service's validate`,
		service(`[app, -f, "%s"]`):               `%s is passed on as it is in a service's validate`,
		file(`[app, "{}"]`):                      "",
		file(`[app, {}]`):                        "",
		file(`[app, "--config={}"]`):             "",
		file(`[sh, -c, "printf %s {} | app"]`):   "",
		service(`[nginx, -t]`):                   "",
		service(`[find, /a, -exec, b, {}, ";"]`): "",
	} {
		_, warnings, err := specFormat.Read(inputs(text), spec.Options{})
		require.NoError(t, err, text)
		if want == "" {
			assert.Empty(t, warnings, text)
		} else if assert.Len(t, warnings, 1, text) {
			assert.Contains(t, warnings[0], want)
			assert.Contains(t, warnings[0], "a.yaml:1:")
		}
	}
}

func TestHostPatterns(t *testing.T) {
	entry := func(pattern string) string { return "files: [{path: /a, when: {hostname: " + pattern + "}}]" }
	for pattern, want := range map[string]string{
		`'!db-*'`: "cannot be negated", `['web-*', '!web-1']`: "cannot be negated", `'web-*:!web-1'`: "cannot be negated",
		`'^web-\d+$'`: "not a regular expression", `'web-.*'`: "not a regular expression", `'web|db'`: "not a regular expression",
		`'~web.*'`: "not a regular expression", `'.*-1'`: "not a regular expression",
		`'web-{1,2}'`: "cannot hold", `'web-[1:9]'`: "cannot hold", `'web:&prod'`: "cannot hold",
		`'web db'`: "write several", `'web-['`: "write several",
	} {
		found := problems(t, entry(pattern))
		require.Len(t, found, 1, pattern)
		assert.Contains(t, found[0], want, pattern)
	}
	// The host is web-1.
	for pattern, matches := range map[string]bool{
		"WEB-*": true, "web-?": true, "web-[0-9]": true, "web-[!2]": true, "web-[^2]": true,
		"web-[!1]": false, "web-[^1]": false, "web.*": false, "db_1": false,
	} {
		assert.Equal(t, matches, len(read(t, entry("'"+pattern+"'")).Files) == 1, pattern)
	}
}

func TestAVariableWithABadDeclarationIsNotCalledUnknown(t *testing.T) {
	const use = "files: [{path: '/${dir}/a', when: {hostname: '${dir}'}}, {path: /b, expand: true, content: '${other}'}]\nvars: {other: '${dir}'}"
	for declaration, want := range map[string]string{
		"vars: {dir: a}\n---\nvars: {dir: b}": "vars.dir is declared differently here and at b.yaml:1:13",
		"vars: {dir: a, dir: b}":              `duplicate key "dir"`,
		"vars: {dir: }":                       `"vars.dir" has no value`,
		"vars: {dir: !env DIR}":               "YAML tags are not supported",
		"vars: [{dir: a}]":                    "vars: expected `key: value` lines",
	} {
		found := problems(t, use, declaration)
		require.Len(t, found, 1, declaration)
		assert.Contains(t, found[0], want)
	}
}
