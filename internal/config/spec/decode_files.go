package spec

import (
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
	"nodectl/internal/storage/parallel"
)

// A spec can have very many files. Those that stand alone are decoded on all cores, after the others.

// standsAlone reports whether an entry of files means the same in any spec and on any node.
func standsAlone(entry *tree.Node) bool {
	has := func(key string) bool { return partOf(entry, key) != nil }
	return entry.Kind == tree.Packed || entry.Kind == tree.Map && !has("when") && !has("forEach") && !has("template") && !mayNameVariable(entry)
}

// mayNameVariable also looks for Jinja's braces, since the warning about those depends on the variables.
func mayNameVariable(n *tree.Node) bool {
	return strings.Contains(n.Text, "${") || strings.Contains(n.Text, "{{") || slices.ContainsFunc(n.Items, mayNameVariable)
}

// decodeStandalone fills in the files that have a node. The others have nil.
func (d *decoder) decodeStandalone(nodes []*tree.Node, list reflect.Value, s scope) {
	const perShare = 64
	files, _ := reflect.TypeAssert[[]File](list)
	isLeft := make([]bool, len(nodes))
	parallel.Each(len(nodes)/perShare+1, func(share int) {
		own := d.format.newDecoder(Options{})
		for i := share * perShare; i < min((share+1)*perShare, len(nodes)); i++ {
			switch {
			case nodes[i] == nil:
			case nodes[i].Kind == tree.Packed:
				files[i].unpack(nodes[i : i+1])
			// After a problem there may be very many, and the spec's own decoder knows when to stop.
			case own.problems.count > 0 || !own.decodeAlone(nodes[i:i+1], &files[i]):
				isLeft[i] = true
			}
		}
	})
	for i := range nodes {
		if isLeft[i] {
			files[i] = File{}
			d.decode(nodes[i:i+1], list.Index(i), s)
		}
	}
}

// decodeAlone is for a decoder that does nothing else, and takes its node as a list of one.
// It returns false if the entry gives anything to report, which is left to the spec's own decoder.
func (d *decoder) decodeAlone(node []*tree.Node, into *File) bool {
	*into, d.problems, d.warnings, d.outside = File{}, findings{}, findings{}, nil
	d.decode(node, reflect.ValueOf(into).Elem(), scope{field: &field{key: "files"}})
	return d.problems.count+d.warnings.count+len(d.outside) == 0
}
