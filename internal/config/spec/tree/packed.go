package tree

// Pack replaces a map with a single node, which is quicker to thaw. It holds what the map
// means to its reader, in any form and in pieces, and an outline that says where its keys were.
func (n *Node) Pack(meaning [][]byte) {
	size := 0
	for _, piece := range meaning {
		size += len(piece)
	}
	f := &freezer{}
	f.out.Grow(size + usualOutline)
	f.number(size)
	for _, piece := range meaning {
		f.out.Write(piece)
	}
	outline := []*Node{withoutValues(n)}
	f.number(count(outline))
	f.list(outline)
	n.Kind, n.Text, n.Items = Packed, f.out.String(), nil
}

const usualOutline = 96

func withoutValues(n *Node) *Node {
	outline := *n
	outline.Text, outline.Items = "", make([]*Node, len(n.Items))
	for i, item := range n.Items {
		if isKey := n.Kind == Map && i%2 == 0; !isKey {
			item = withoutValues(item)
		}
		outline.Items[i] = item
	}
	return &outline
}

// Meaning returns what a packed node was given.
func (n *Node) Meaning() string { return (&thawer{rest: n.Text}).text() }

// Outline returns the map that a packed node was, without the text of its values. Any other node is its own outline.
func (n *Node) Outline() *Node {
	if n.Kind != Packed {
		return n
	}
	t := &thawer{rest: n.Text, yaml: n.Source, fromJSON: n.Source}
	t.text()
	t.makeNodes()
	return t.list()[0]
}
