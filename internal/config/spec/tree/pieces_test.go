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

	"nodectl/internal/testing/seeded"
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
	seeded.Check(t, func(t *rapid.T) {
		requireSameInPieces(t, "files:\n  - a\n  - a\n"+strings.Join(rapid.SliceOfN(line, 0, 8).Draw(t, "lines"), "\n"))
	})
}

func TestPlainBlocksAreLifted(t *testing.T) {
	const text = "files:\n  - a: |\n      one\n\n       two: |\n\n    b: |-\n      three\n  - c: |\n      é\n"
	rest, blocks := liftBlocks([]byte(text))
	assert.Equal(t, map[int]string{2: "one\n\n two: |\n\n", 7: "three\n"}, blocks)
	assert.Equal(t, "files:\n  - a: |\n      x\n\n\n\n    b: |-\n      x\n  - c: |\n      é\n", string(rest))
	requireSameInPieces(t, text)
}

func TestLiftingBlocksChangesNothing(t *testing.T) {
	line := rapid.SampledFrom([]string{
		"  - a: |", "  - a: |", "  - a: |-", "  - a: |+", "  - a: >", "  - a: |2", "  - a: |+ # b: |", "  - &n a: &m |", "  - a: \"open: |", "    b: |", "    b: *m",
		"      text", "      text", "      x", "       deeper", "     shallow", "      c: |", "      # no comment", "    # comment", "      close\"", "      ---",
		"", "", "   ", "      ", "        ", "      \ttab", "\t", "      cr\r", "      a\u2028b", "      \x01", "---", "top: |",
	})
	seeded.Check(t, func(t *rapid.T) {
		lines := strings.Join(rapid.SliceOfN(line, 0, 8).Draw(t, "lines"), "\n")
		requireSameInPieces(t, "files:\n  - a\n  - a: |\n"+lines+rapid.SampledFrom([]string{"", "\n"}).Draw(t, "end"))
	})
}
