package tree_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec/tree"
)

func frozenOf(input tree.Input) (frozen tree.Frozen) {
	input.Keep = func(kept tree.Frozen) { frozen = kept }
	tree.Parse([]tree.Input{input})
	return frozen
}

// withoutEmptyLists makes a list of no items nil, which means the same.
func withoutEmptyLists(nodes []*tree.Node) []*tree.Node {
	if len(nodes) == 0 {
		return nil
	}
	for _, n := range nodes {
		n.Items = withoutEmptyLists(n.Items)
	}
	return nodes
}

func TestAFrozenInputGivesTheNodesThatParsingDoes(t *testing.T) {
	texts := []string{
		"a: [1, '2', {b: ~, c: []}]\n---\n{\"json\": \"style\",}\n---\nd: !!binary /w==\n<<: {e: f}\n",
		`{"a": [1, "2", null, {}]} {"b": "\ud83d\ude00"}`,
	}
	examples, err := filepath.Glob("../../../../examples/*/*.yaml")
	require.NoError(t, err)
	for _, path := range examples {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		texts = append(texts, string(data))
	}
	kept := 0
	for i, text := range texts {
		input := tree.Input{Name: "spec.yaml", Base: "/base", Data: []byte(text)}
		thawed := tree.Input{Name: input.Name, Base: input.Base, Frozen: frozenOf(input)}
		if thawed.Frozen == "" && i >= 2 {
			continue
		}
		kept++
		assert.Equal(t, withoutEmptyLists(tree.Parse([]tree.Input{input})[0].Documents), tree.Parse([]tree.Input{thawed})[0].Documents)
		assert.Equal(t, len(text), thawed.Size())
	}
	assert.Greater(t, kept, len(texts)/2)
}

func TestWhatCannotBeThawedAlikeIsNotFrozen(t *testing.T) {
	for _, text := range []string{"a: &x 1\nb: *x\n", "a: 1\na: 2\n", "a: [\n", "# nothing\n"} {
		assert.Empty(t, frozenOf(tree.Input{Data: []byte(text)}), text)
	}
}
