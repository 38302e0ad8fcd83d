package tree

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// Parser parses the inputs of one spec, which share its limits.
type Parser struct {
	values   int
	expanded int
}

// Parse returns an input's documents. After a problem they may be incomplete.
func (p *Parser) Parse(name, base string, data []byte) ([]*Node, []ProblemError) {
	data, problem := toUTF8(data)
	if problem != nil {
		return nil, []ProblemError{*problem}
	}
	source := &Source{Name: name, Base: base}
	if start := bytes.TrimSpace(data); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// JSON is not quite YAML: it may hold tabs, \/ and surrogate pairs.
		source.JSON = strings.HasSuffix(name, ".json") || startsWithJSON(start)
	}
	if source.JSON {
		return p.parseJSON(source, data)
	}
	return p.parseYAML(source, data, pieceSize)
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
	if wide, unit := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || len(data)%unit != 0 {
			return nil, &ProblemError{1, 1, "the file starts as UTF-16 or UTF-32 but is cut short or mixed with other text; save it as UTF-8"}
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

// wideEncoding goes by the byte order mark, or by the zeros of a first ASCII character.
func wideEncoding(data []byte) (wide encoding.Encoding, unit int) {
	if len(data) < 4 {
		data = append(bytes.Clone(data), "...."...)
	}
	switch start := string(data[:4]); {
	case start == "\x00\x00\x00\x00":
	case start == "\xff\xfe\x00\x00" || start[1:] == "\x00\x00\x00":
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case start[:2] == "\x00\x00":
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case start[:2] == "\xff\xfe" || start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case start[:2] == "\xfe\xff" || start[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 0
}

func problemAt(data []byte, offset int, message string) *ProblemError {
	before := data[:offset]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &ProblemError{bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(before[lineStart:]) + 1, message}
}
