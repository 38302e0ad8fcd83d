package revisions

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/internal/config/spec"
)

// In these histories a letter is a push, one with ! has failed, and < is a rollback.
func TestWhereARollbackGoes(t *testing.T) {
	for steps, want := range map[string]string{
		"a": "nowhere", "a b": "a", "a b c <": "a", "a b c < <": "nowhere", "a b < c": "a", "a b! c": "a", "a! b": "nowhere", "a b a": "b", "a b! a": "nowhere",
	} {
		var h history
		for step := range strings.FieldsSeq(steps) {
			next := entry{Revision: strings.TrimSuffix(step, "!"), Failed: strings.HasSuffix(step, "!")}
			if step == "<" {
				next = entry{Revision: h.previous().Revision, ReturnsTo: h.previous().Number}
			}
			h = h.with(next)
		}
		got := "nowhere"
		if target := h.previous(); target != nil {
			got = target.Revision
		}
		assert.Equal(t, want, got, steps)
	}
}

func TestKeysKeepTheOrderOfTheDocuments(t *testing.T) {
	for names, want := range map[string]string{
		"/a/1.yaml /b/2.json": "1.yaml 2.json", "/b.yaml /a.yaml": "0001.yaml 0002.yaml", "/a/x.yaml /b/x.yaml": "0001.yaml 0002.yaml",
		"/a.yaml /node.bu": "0001.yaml 0002.yaml", "/é.yaml": "0001.yaml",
	} {
		var documents []spec.Input
		for name := range strings.FieldsSeq(names) {
			documents = append(documents, spec.Input{Name: name, Data: []byte(name)})
		}
		data := keyed(documents)
		keys := slices.Sorted(maps.Keys(data))
		assert.Equal(t, want, strings.Join(keys, " "))
		assert.Equal(t, documents[0].Data, data[keys[0]])
	}
}
