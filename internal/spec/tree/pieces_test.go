package tree

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func describe(nodes []*Node) (text string) {
	for _, n := range nodes {
		text += fmt.Sprintf("(%d:%d %s %q %s)", n.Line, n.Column, n.Kind, n.Text, describe(n.Items))
	}
	return text
}

func requireSameInPieces(t require.TestingT, text string) {
	whole, wholeProblems := new(Parser).parseYAML(&Source{}, []byte(text), math.MaxInt)
	joined, problems := new(Parser).parseYAML(&Source{}, []byte(text), 1)
	require.Equal(t, wholeProblems, problems, text)
	require.Equal(t, describe(whole), describe(joined), text)
}

func TestPiecesAreJoined(t *testing.T) {
	const text = "a: 1\nfiles: # all\n  - path: /a\n    content: |+\n      - b\n\n  - path: /b\n  - {path: /c}\nimages:\n- a\n- b\n---\nb: 2"
	pieces := cut([]byte(text), 1)
	assert.Len(t, pieces, 4)
	c := &converter{Parser: new(Parser), source: &Source{}, anchors: map[*yaml.Node]anchor{}}
	documents, ok := c.parsePieces(pieces)
	require.True(t, ok)
	assert.Len(t, documents, 2)
	requireSameInPieces(t, text)
}

func TestCuttingChangesNothing(t *testing.T) {
	line := rapid.SampledFrom([]string{
		"files:", "images:", "more:", "x: &a {files: [z]}", "y: \"open", "<<: *a", "---", "--- |", "...", "", "# note",
		"- a", "- a", "- b: 1", "  - a", "  - a", "  - b: 1", "  - b: |+", "  - &a c", "  - *a", "  - \"open", "  - close\"", "  - [a,", "  - ",
		"    c: 2", "    - d", "      text", "    ]", "  e: 3",
	})
	rapid.Check(t, func(t *rapid.T) {
		requireSameInPieces(t, "files:\n  - a\n  - a\n"+strings.Join(rapid.SliceOfN(line, 0, 8).Draw(t, "lines"), "\n"))
	})
}
