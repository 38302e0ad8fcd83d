package tree

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (u *usage) parseYAML(source *Source, data []byte) Parsed {
	var documents []*Node
	data = asYAML11(data)
	c := &converter{usage: u, source: source, anchors: map[*yaml.Node]anchor{}}
	for root, err := range documentsOf(withFinalNewline(data)) {
		switch {
		case errors.Is(err, errTooLarge):
			return Parsed{Problems: []ProblemError{{Message: err.Error()}}}
		case err != nil:
			return Parsed{Documents: documents, Problems: append(c.problems, explainSyntax(data, err))}
		}
		if documents = append(documents, c.document(root)); c.stopped {
			return Parsed{Problems: c.problems}
		}
	}
	return Parsed{Documents: documents, Problems: c.problems, hasAnchors: len(c.anchors) > 0}
}

// withFinalNewline adds a last newline if the editor saved none. Otherwise a block of text at the end would lose its own.
func withFinalNewline(data []byte) io.Reader {
	if bytes.HasSuffix(data, []byte("\n")) || bytes.HasSuffix(data, []byte("\r")) {
		return bytes.NewReader(data)
	}
	return io.MultiReader(bytes.NewReader(data), strings.NewReader("\n"))
}

func documentsOf(input io.Reader) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		guard := &heapGuard{Reader: input}
		for decoder := yaml.NewDecoder(guard); ; {
			var document yaml.Node
			switch err := decoder.Decode(&document); {
			case guard.tripped:
				yield(nil, errTooLarge)
			case err == nil && yield(document.Content[0], nil):
				continue
			case err != nil && !errors.Is(err, io.EOF):
				yield(nil, err)
			}
			return
		}
	}
}

// asYAML11 rewrites a leading %YAML 1.2, which the library refuses. The versions
// differ in what a scalar means, which does not matter here: scalars stay as they were typed.
func asYAML11(data []byte) []byte {
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("%YAML 1.2")) {
			return bytes.Replace(data, line, []byte("%YAML 1.1\n"), 1)
		}
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			break
		}
	}
	return data
}
