package spec_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
	"nodectl/internal/config/spec/tree"
	"nodectl/internal/storage/content"
)

// fileKeys are drawn from to make entries. Some are wrong, some warn, and some depend on the variables.
var fileKeys = []string{
	`content: text`, `content: ""`, `content: "12:{~]\n\u00e9"`, `content: "` + strings.Repeat("long ", 40) + `"`, `contentBase64: AP8K`,
	`content: "${who}"`, `content: "${who}", expand: true`, `content: "{{ who }}"`, `content: hunter2`, `template: a.j2`,
	`mode: "0640"`, `mode: "0"`, `mode: 420`, `mode: rw`, `owner: bob`, `group: "${who}"`, `secret: false`, `secret: true`,
	`type: directory`, `type: absent`, `type: symlink, target: ../a`, `type: directory, source: a.tgz, extract: true, stripComponents: 2`,
	`source: near`, `source: ../far`, `source: [https://example.com/a, b], sha256: ` + sum + `, headers: {B: c, A: ""}`,
	`restarts: [app, b.timer]`, `reloads: []`, `after: ["file:/etc/a/"]`, `onChange: [[a, ""], [], [b]]`, `validate: [check, "{}"]`,
	`ifMissing: true`, `onRemove: keep`, `reboot: true`, `when: {vars: {who: bob}}`, `forEach: []`, `owner: ~`, `contents: slip`,
}

// randomFiles returns a document twice. In the second, every entry has a condition, and so none is decoded alone.
func randomFiles(random *rand.Rand) (text, conditional string) {
	text = "apiVersion: nodectl/v1\n" + []string{"", "", "", "when: {vars: {who: ann}}\n"}[random.IntN(4)] + "files:\n"
	conditional = text
	for range 1 + random.IntN(3) {
		entry := fmt.Sprintf("  - {path: /etc//f%d", random.IntN(12))
		for range random.IntN(3) {
			entry += ", " + fileKeys[random.IntN(len(fileKeys))]
		}
		if text += entry + " }\n"; !strings.Contains(entry, "forEach") {
			entry += " , forEach: [1]"
		}
		conditional += entry + " }\n"
	}
	return text, conditional
}

// outcome is all that a caller can learn from reading.
func outcome(t *testing.T, given []spec.Input, who string) (learned []any) {
	s, warnings, err := specFormat.Read(given, spec.Options{
		Set:      map[string]string{"who": who},
		Template: func(string) ([]byte, error) { return []byte("for {{ who }}"), nil },
	})
	if learned = []any{warnings, fmt.Sprint(err)}; err != nil {
		return learned
	}
	s.Conceal("hunter2")
	for _, f := range s.Files {
		learned = append(learned, f.ContentDigest(), f.At.String(), f.At.Of("owner").String(), f.At.Of("headers").Of("A").String(), f.At.Has("mode"))
	}
	return append(learned, s.Digest()(), render(t, s, spec.RenderOptions{ShowSecrets: true}), s.Relative("/specs/node", "/specs/far"))
}

func keep(given []spec.Input) (keeping, kept []spec.Input) {
	kept = append(kept, given...)
	for i, input := range given {
		input.Keep = func(frozen tree.Frozen) { kept[i].Frozen, kept[i].Data = frozen, nil }
		keeping = append(keeping, input)
	}
	return keeping, kept
}

func TestAFileMeansTheSameIfDecodedAloneOrKept(t *testing.T) {
	valid, packed := 0, 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		texts, conditional := make([]string, 2), make([]string, 2)
		for i := range texts {
			texts[i], conditional[i] = randomFiles(random)
		}
		keeping, kept := keep(inputs(texts...))
		want := outcome(t, inputs(conditional...), "ann")
		require.Equal(t, want, outcome(t, inputs(texts...), "ann"), texts)
		require.Equal(t, want, outcome(t, keeping, "ann"), texts)
		require.Equal(t, want, outcome(t, kept, "ann"), texts)
		require.Equal(t, outcome(t, inputs(texts...), "bob"), outcome(t, kept, "bob"), texts)

		if len(want) > 2 {
			valid++
		}
		if documents := tree.Parse(kept[:1])[0].Documents; len(documents) > 0 && documents[0].Get("files").Items[0].Kind == tree.Packed {
			packed++
		}
	}
	assert.Greater(t, valid, 300)
	assert.Greater(t, packed, 300)
}

func TestTheDigestOfAKeptFileFollowsItsContent(t *testing.T) {
	keeping, _ := keep(inputs("apiVersion: nodectl/v1\nfiles: [{path: /a, content: before}]\n"))
	s, _, err := specFormat.Read(keeping, spec.Options{})
	require.NoError(t, err)
	assert.Equal(t, content.Sum([]byte("before")), s.Files[0].ContentDigest())
	*s.Files[0].Content = "after"
	assert.Equal(t, content.Sum([]byte("after")), s.Files[0].ContentDigest())
}

// Packing keeps only what has a key, so another field would be lost from a kept document.
func TestEveryFieldOfAFileHasAKey(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[spec.File]()) {
		if key := field.Tag.Get("yaml"); field.Name != "At" && field.Name != "packed" {
			assert.True(t, key != "" && key != "-", field.Name)
		}
	}
}

func TestAFileThatNamesNoVariableStillFollowsItsForEach(t *testing.T) {
	assert.Empty(t, read(t, "apiVersion: nodectl/v1\nfiles: [{path: /a, forEach: []}]\n").Files)
}
