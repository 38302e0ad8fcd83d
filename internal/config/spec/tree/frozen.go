package tree

import (
	"encoding/binary"
	"strings"

	"nodectl/internal/storage/nocopy"
)

// Frozen is a parsed input as bytes. Turning it back into nodes is many times faster than parsing.
// Its layout may change with any build, and it is trusted: whoever stores it guards against both.
//
// It holds the input's size, the number of nodes before and after packing, and the number of documents.
// Then come the nodes, parents first. Each has its kind, its flags, its line and column, its text and the number of its items.
type Frozen string

const (
	flagBare = 1 << iota
	flagJSON
)

func freeze(input Input, documents []*Node, pack func(document *Node)) Frozen {
	parsedNodes := count(documents)
	for _, document := range documents {
		pack(document)
	}
	f := &freezer{}
	f.out.Grow(sizeOf(documents))
	f.number(len(input.Data))
	f.number(parsedNodes)
	f.number(count(documents))
	f.list(documents)
	return Frozen(f.out.String())
}

func count(nodes []*Node) int {
	total := len(nodes)
	for _, n := range nodes {
		total += count(n.Items)
	}
	return total
}

// sizeOf guesses how long nodes are once frozen.
func sizeOf(nodes []*Node) (size int) {
	const usualNumbers = 10
	for _, n := range nodes {
		size += usualNumbers + len(n.Text) + sizeOf(n.Items)
	}
	return size
}

type freezer struct{ out strings.Builder }

func (f *freezer) number(value int) {
	var buffer [binary.MaxVarintLen64]byte
	f.out.Write(binary.AppendUvarint(buffer[:0], uint64(value)))
}

func (f *freezer) list(nodes []*Node) {
	f.number(len(nodes))
	for _, n := range nodes {
		flags := 0
		if n.Bare {
			flags |= flagBare
		}
		if n.Source.JSON {
			flags |= flagJSON
		}
		for _, value := range [...]int{int(n.Kind), flags, int(n.Line), int(n.Column), len(n.Text)} {
			f.number(value)
		}
		f.out.WriteString(n.Text)
		f.list(n.Items)
	}
}

// thaw returns the documents of a frozen input, and how many nodes were parsed. Their texts share its memory.
func thaw(input Input) (documents []*Node, nodes int) {
	t := &thawer{
		rest:     string(input.Frozen),
		yaml:     &Source{Name: input.Name, Base: input.Base},
		fromJSON: &Source{Name: input.Name, Base: input.Base, JSON: true},
	}
	t.number()
	nodes = t.number()
	t.makeNodes()
	return t.list(), nodes
}

type thawer struct {
	rest           string
	yaml, fromJSON *Source
	// nodes and pointers are made in one piece, and handed out from the front.
	nodes    []Node
	pointers []*Node
}

func (t *thawer) number() int {
	value, size := binary.Uvarint(nocopy.Bytes(t.rest))
	t.rest = t.rest[size:]
	return int(value)
}

func (t *thawer) text() string {
	size := t.number()
	text := t.rest[:size]
	t.rest = t.rest[size:]
	return text
}

func (t *thawer) makeNodes() {
	count := t.number()
	t.nodes, t.pointers = make([]Node, count), make([]*Node, count)
}

func (t *thawer) list() []*Node {
	length := t.number()
	if length == 0 {
		return nil
	}
	nodes, list := t.nodes[:length], t.pointers[:length:length]
	t.nodes, t.pointers = t.nodes[length:], t.pointers[length:]
	for i := range nodes {
		n := &nodes[i]
		list[i], n.Kind, n.Source = n, Kind(t.number()), t.yaml
		flags := t.number()
		if n.Bare = flags&flagBare != 0; flags&flagJSON != 0 {
			n.Source = t.fromJSON
		}
		n.Line, n.Column = int32(t.number()), int32(t.number())
		n.Text = t.text()
		n.Items = t.list()
	}
	return list
}

// Size is the length of the input's text.
func (input Input) Size() int {
	if input.Frozen == "" {
		return len(input.Data)
	}
	return (&thawer{rest: string(input.Frozen)}).number()
}
