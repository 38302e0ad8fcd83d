package report

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNothingThatATerminalObeysIsPrinted(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext é": "plain\ttext é",
		"a\x1b[2Jb\r\n": `a\x1b[2Jb\x0d\x0a`,
		"\x7f\u009b":    `\x7f\u009b`,
		"\x9b\xff":      `\x9b\xff`,
		"a\u202eb":      `a\u202eb`,
	} {
		assert.Equal(t, want, Line(text))
	}
}

func TestJSONEscapesThemAndKeepsTheValue(t *testing.T) {
	const text = "\x1b\x7f\u009b\u202e<é>"
	var out strings.Builder
	require.NoError(t, JSON(&out, text))
	assert.Equal(t, `"\u001b\u007f\u009b\u202e<é>"`+"\n", out.String())
	var back string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
	assert.Equal(t, text, back)
}

func TestAUnitAndItsFilesAreOneChange(t *testing.T) {
	m := newMerger(0)
	m.addStep(Change{ID: "file:/new.service", Action: "create", Reason: "it does not exist"}, "service:new")
	m.addStep(Change{ID: "file:/old.d/a.conf", Action: "delete", Reason: "it left the spec"}, "service:old")
	m.addStep(Change{ID: "service:new", Action: "create", Reason: "a new unit", Result: Done}, "")
	m.addAction(Change{ID: "service:new", Action: "restart", Result: StepFailed, Error: "it died"}, true)
	m.addAction(Change{ID: "service:old", Action: "restart"}, false)
	m.addAction(Change{ID: "service:", Action: "reload"}, true)
	assert.Equal(t, []Change{
		{ID: "service:new", Action: "create", Reason: "a new unit", Result: StepFailed, Error: "it died"},
		{ID: "service:old", Action: "update", Reason: "/old.d/a.conf: it left the spec"},
		{ID: "service:old", Action: "restart"},
	}, m.changes)
}

func TestAnErrorOfSeveralLinesKeepsToItsColumn(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out, false)
	p.fact(red, "Failing", "one\ntwo")
	p.Runs([]*Report{{Run: new(1), Error: &Error{Message: "one\ntwo"}}})
	require.NoError(t, p.Flush())
	assert.Regexp(t, `^Failing {7}one\n {14}two\nRUN .*\n1 .* one \.\.\.\n$`, out.String())
}
