package tree

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Most of a long spec is files' text, which the library reads a character at a time. So plain
// blocks are lifted out first, and a stand-in is left with the same indent and number of lines.
// The library still decides what is a block: unless it finds every stand-in, its result is not used.

const standIn = "x"

// liftBlocks returns data without its plain blocks, and their text by the line of the |.
func liftBlocks(data []byte) (rest []byte, blocks map[int]string) {
	blocks = map[int]string{}
	for number := 1; len(data) > 0; number++ {
		line := firstLine(data)
		rest, data = append(rest, line...), data[len(line):]
		if !bytes.HasSuffix(line, []byte(": |\n")) && !bytes.HasSuffix(line, []byte(": |-\n")) || bytes.IndexByte(line, '#') >= 0 {
			continue
		}
		indent := data[:len(data)-len(bytes.TrimLeft(data, " "))]
		body, lines := blockAt(data, indent)
		if isPlain(body, len(indent)) {
			blocks[number] = unindented(body, indent)
			rest = append(append(append(rest, indent...), standIn...), bytes.Repeat([]byte("\n"), lines)...)
		} else {
			rest = append(rest, body...)
		}
		data, number = data[len(body):], number+lines
	}
	return rest, blocks
}

func firstLine(data []byte) []byte {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return data[:end+1]
	}
	return data
}

// blockAt returns the lines at the start of data that have an indent, or are empty.
func blockAt(data, indent []byte) (body []byte, lines int) {
	size := 0
	for line := range bytes.Lines(data) {
		if len(indent) == 0 || line[0] != '\n' && !bytes.HasPrefix(line, indent) {
			break
		}
		size, lines = size+len(line), lines+1
	}
	return data[:size], lines
}

// isPlain leaves to the library all that YAML has a rule about: a blank first line, other line breaks, control characters.
func isPlain(body []byte, indent int) bool {
	if len(body) <= indent || body[indent] <= ' ' || body[len(body)-1] != '\n' {
		return false
	}
	for _, b := range body {
		if b-' ' > '~'-' ' && b != '\n' && b != '\t' {
			return false
		}
	}
	return true
}

func unindented(body, indent []byte) string {
	var text strings.Builder
	text.Grow(len(body))
	for line := range bytes.Lines(body) {
		text.Write(bytes.TrimPrefix(line, indent))
	}
	return text.String()
}

// restoreBlocks gives the stand-ins under a node their text, and takes that out of blocks.
// Their lines are those of an input that has offset more lines in front.
func restoreBlocks(n *yaml.Node, blocks map[int]string, offset int) {
	for _, child := range n.Content {
		restoreBlocks(child, blocks, offset)
	}
	if n.Kind != yaml.ScalarNode || n.Style != yaml.LiteralStyle {
		return
	}
	text, lifted := blocks[n.Line-offset]
	if ending, found := strings.CutPrefix(n.Value, standIn); lifted && found && (ending == "" || ending == "\n") {
		n.Value = text[:len(strings.TrimRight(text, "\n"))+len(ending)]
		delete(blocks, n.Line-offset)
	}
}
