package tree

import (
	"bytes"
	"io"
	"runtime"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds a whole document at once, on one core, at several times its size.
// So a long input is cut between the entries of its top-level lists. The pieces are parsed side
// by side and joined again. Any doubt, such as an alias to another piece, sends the input
// the plain way, which alone reports problems.

const pieceSize = 256 << 10

// piece is a run of whole lines.
type piece struct {
	// key is that of the list that the piece continues. The first piece has none.
	key  string
	data []byte
	// skipped is the number of lines before it.
	skipped int
}

func cut(data []byte, size int) []piece {
	pieces := []piece{{data: data}}
	if hasOddLineBreaks(data) {
		return pieces
	}
	key, indent, start, offset, number := "", -1, 0, 0, 0
	for line := range bytes.Lines(data) {
		text := bytes.TrimLeft(line, " ")
		depth := len(line) - len(text)
		switch isEntry := bytes.HasPrefix(text, []byte("- ")); {
		case len(bytes.TrimSpace(text)) == 0 || text[0] == '#':
		case depth == 0 && !isEntry:
			key, indent = listKey(line), -1
		case indent < 0 && !isEntry:
			key = ""
		case indent < 0:
			indent = depth
		case isEntry && depth == indent && key != "" && offset-start >= size:
			pieces[len(pieces)-1].data = data[start:offset]
			pieces, start = append(pieces, piece{key, data[offset:], number}), offset
		}
		offset, number = offset+len(line), number+1
	}
	return pieces
}

// hasOddLineBreaks reports whether the library would count more lines than there are newlines.
func hasOddLineBreaks(data []byte) bool {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	return has("\u0085") || has("\u2028") || has("\u2029") || bytes.Count(data, []byte("\r")) > bytes.Count(data, []byte("\r\n"))
}

// listKey returns the key of a line such as "files:", or nothing.
func listKey(line []byte) string {
	line, _, _ = bytes.Cut(line, []byte(" #"))
	key, found := bytes.CutSuffix(bytes.TrimRight(line, " \r\n"), []byte(":"))
	if !found || bytes.ContainsFunc(key, func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }) {
		return ""
	}
	return string(key)
}

// parse returns nil on an error.
func (p piece) parse() []*yaml.Node {
	rest, blocks := liftBlocks(p.data)
	roots := p.parseAs(rest)
	for _, root := range roots {
		restoreBlocks(root, blocks, min(len(p.key), 1))
	}
	if len(blocks) > 0 {
		return p.parseAs(p.data)
	}
	return roots
}

// parseAs puts the piece's key in front of data, which makes it a valid input.
func (p piece) parseAs(data []byte) (roots []*yaml.Node) {
	reader := withFinalNewline(data)
	if p.key != "" {
		reader = io.MultiReader(strings.NewReader(p.key+":\n"), reader)
	}
	for root, err := range documentsOf(reader) {
		if err != nil {
			return nil
		}
		roots = append(roots, root)
	}
	return roots
}

// parsePieces reports false if the input must be parsed in one piece.
func (c *converter) parsePieces(pieces []piece) (documents []*Node, ok bool) {
	parsed, started := make([]chan []*yaml.Node, len(pieces)), 0
	for i, p := range pieces {
		for ; started < min(len(pieces), i+1+min(runtime.GOMAXPROCS(0), 8)); started++ {
			result, next := make(chan []*yaml.Node, 1), pieces[started]
			parsed[started] = result
			go func() { result <- next.parse() }()
		}
		roots := <-parsed[i]
		c.skipped = max(p.skipped-1, 0)
		for j, root := range roots {
			document := c.document(root)
			switch {
			case len(c.problems) > 0:
				return nil, c.stopped
			case j > 0 || p.key == "":
				documents = append(documents, document)
			case !c.join(documents[len(documents)-1], document):
				return nil, c.stopped
			}
		}
		if roots == nil {
			return nil, false
		}
	}
	return documents, true
}

// join continues a document's last list with the first of the next piece, and adds that piece's other keys.
func (c *converter) join(document, next *Node) bool {
	if document.Kind != Map || len(document.Items) == 0 || len(next.Items) == 0 {
		return false
	}
	key, list, rest := document.Items[len(document.Items)-2], document.Items[len(document.Items)-1], next.Items[1]
	if key.Text != next.Items[0].Text || list.Kind != List || list.Bare || list.Anchored || list.Column != rest.Column {
		return false
	}
	if list.Items = append(list.Items, rest.Items...); len(list.Items) > maxItems {
		c.stop(list, tooManyItems)
	}
	document.Items = withoutDuplicates(append(document.Items, next.Items[2:]...), &c.problems)
	return len(c.problems) == 0
}
