package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// jsonReader builds nodes from tokens, keeping count of lines and columns.
type jsonReader struct {
	*usage
	decoder  *json.Decoder
	source   *Source
	data     []byte
	problems []ProblemError
	// offset is at line and column.
	offset       int
	line, column int32
}

// limitError is a limit that was exceeded.
type limitError string

func (e limitError) Error() string { return string(e) }

func (u *usage) parseJSON(source *Source, data []byte) (documents []*Node, _ []ProblemError) {
	r := &jsonReader{usage: u, decoder: json.NewDecoder(bytes.NewReader(data)), source: source, data: data, line: 1, column: 1}
	r.decoder.UseNumber()
	for len(bytes.TrimSpace(data[r.decoder.InputOffset():])) > 0 {
		document, err := r.value(1)
		if err != nil {
			return documents, append(r.problems, ProblemError{int(r.line), int(r.column), explainJSON(err)})
		}
		documents = append(documents, document)
	}
	return documents, r.problems
}

func explainJSON(err error) string {
	var limit limitError
	switch {
	case errors.As(err, &limit):
		return limit.Error()
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return "invalid JSON: the input ends too early; look for an unclosed bracket or quote"
	}
	return "invalid JSON: " + err.Error() + "; JSON takes double quotes, commas only between values, and no comments"
}

// token reads the next token and moves the position to its start.
func (r *jsonReader) token() (json.Token, error) {
	start := int(r.decoder.InputOffset())
	for start < len(r.data) && strings.IndexByte(" \t\r\n,:", r.data[start]) >= 0 {
		start++
	}
	for _, b := range r.data[r.offset:start] {
		if b == '\n' {
			r.line, r.column = r.line+1, 1
		} else if utf8.RuneStart(b) {
			r.column++
		}
	}
	r.offset = start
	return r.decoder.Token()
}

func (r *jsonReader) value(depth int) (*Node, error) {
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	if r.values.Add(1) > maxValues {
		return nil, limitError(tooManyItems)
	}
	n := &Node{Kind: Scalar, Bare: true, Source: r.source, Line: r.line, Column: r.column}
	switch token := token.(type) {
	case string:
		n.Text, n.Bare = token, false
	case json.Number:
		n.Text = token.String()
	case bool:
		n.Text = strconv.FormatBool(token)
	case json.Delim:
		if n.Kind = List; token == '{' {
			n.Kind = Map
		}
		return n, r.collection(n, depth)
	default:
		n.Kind = Null
	}
	return n, nil
}

func (r *jsonReader) collection(n *Node, depth int) error {
	if depth > MaxDepth {
		return limitError(tooDeep)
	}
	for r.decoder.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		if n.Items = append(n.Items, item); n.Kind == List && len(n.Items) > maxItems {
			return limitError(tooManyItems)
		}
	}
	if _, err := r.token(); err != nil || n.Kind == List {
		return err
	}
	n.Items = withoutDuplicates(n.Items, &r.problems)
	if n.Get(Masked) != nil {
		n.Kind, n.Items, r.problems = Invalid, nil, append(r.problems, n.problem(maskedAdvice))
	}
	return nil
}
