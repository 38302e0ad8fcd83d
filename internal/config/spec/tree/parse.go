package tree

import (
	"bytes"
	"encoding/json"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

const byteOrderMark = "\ufeff"

// Input is one file to parse.
type Input struct {
	// Name is a path or URL, for messages.
	Name string
	// Base is the absolute folder or URL that relative paths resolve against.
	Base string
	Data []byte
	// Keep, if it is set, may be given the input's parsed form. That can be put in Frozen, which then stands in for Data.
	Keep   func(Frozen)
	Frozen Frozen
}

// Parsed is what one input holds. After a problem, its documents may be incomplete.
type Parsed struct {
	Documents []*Node
	Problems  []ProblemError
	// hasAnchors means that some nodes may be shared, which the frozen form cannot say.
	hasAnchors bool
}

// Parse parses the inputs of one spec side by side, and answers in their order.
// The limits apply to all of them together.
func Parse(inputs []Input) []Parsed { return ParseAndPack(inputs, func(*Node) {}) }

// ParseAndPack is Parse, and lets pack change each document that is about to be kept.
func ParseAndPack(inputs []Input, pack func(document *Node)) []Parsed {
	parsed := make([]Parsed, len(inputs))
	var used usage
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, input := range inputs {
		group.Go(func() error {
			parsed[i] = used.parseOrThaw(input, pack)
			return nil
		})
	}
	_ = group.Wait() // the problems are in parsed
	return parsed
}

func (u *usage) parseOrThaw(input Input, pack func(document *Node)) Parsed {
	if input.Frozen != "" {
		documents, nodes := thaw(input)
		if u.values.Add(int64(nodes)) > maxValues {
			return Parsed{Problems: []ProblemError{{Message: tooManyItems}}}
		}
		return Parsed{Documents: documents}
	}
	parsed := u.parse(input)
	if input.Keep != nil && len(parsed.Documents) > 0 && len(parsed.Problems) == 0 && !parsed.hasAnchors {
		input.Frozen = freeze(input, parsed.Documents, pack)
		input.Keep(input.Frozen)
		// These nodes share their texts with what is kept.
		parsed.Documents, _ = thaw(input)
	}
	return parsed
}

func (u *usage) parse(input Input) Parsed {
	data, problem := toUTF8(input.Data)
	if problem != nil {
		return Parsed{Problems: []ProblemError{*problem}}
	}
	source := &Source{Name: input.Name, Base: input.Base}
	if start := bytes.TrimSpace(data); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// JSON is not quite YAML: it may hold tabs, \/ and surrogate pairs.
		source.JSON = strings.HasSuffix(input.Name, ".json") || startsWithJSON(start)
	}
	if source.JSON {
		documents, problems := u.parseJSON(source, data)
		return Parsed{Documents: documents, Problems: problems}
	}
	return u.parseYAML(source, data)
}

// startsWithJSON tells JSON, or a stream of it, from YAML in brackets.
func startsWithJSON(data []byte) bool {
	var first json.RawMessage
	if json.NewDecoder(bytes.NewReader(data)).Decode(&first) != nil {
		return false
	}
	rest := bytes.TrimSpace(data[len(first):])
	return len(rest) == 0 || rest[0] == '{'
}

func toUTF8(data []byte) ([]byte, *ProblemError) {
	if wide := utf16Of(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 || bytes.IndexByte(decoded, 0) >= 0 {
			return nil, &ProblemError{1, 1, "the file starts as UTF-16, but is cut short, mixed with other text, or UTF-32; save it as UTF-8"}
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	// Files joined with cat keep their marks. No block of text starts in the first column.
	if bytes.Contains(data, []byte(byteOrderMark)) {
		data = bytes.ReplaceAll(data, []byte("\n"+byteOrderMark), []byte("\n"))
	}
	if utf8.Valid(data) {
		return data, nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			return nil, problemAt(data, offset, "the text is not valid UTF-8; save the file in that encoding, and give binary content as contentBase64")
		}
		offset += size
	}
}

// utf16Of recognises UTF-16, which Windows tools save, by its byte order mark or by
// the zero in a first ASCII character. It returns nil for other text.
func utf16Of(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2 || bytes.HasPrefix(data, []byte{0, 0, 0, 0}):
		return nil
	case data[0] == 0xff && data[1] == 0xfe || data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case data[0] == 0xfe && data[1] == 0xff || data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

func problemAt(data []byte, offset int, message string) *ProblemError {
	before := data[:offset]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &ProblemError{bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[lineStart:]) + 1, message}
}
