// Package textedit reads and changes one part of a text, and leaves the rest as it is. It does no I/O.
//
// A part's value is text that ends in a newline, or is empty if the part does not exist.
package textedit

import (
	"errors"
	"fmt"
	"strings"
)

// Format says what kind of part is meant.
type Format string

// The formats.
const (
	Line  Format = "line"
	Block Format = "block"
	JSON  Format = "json"
	TOML  Format = "toml"
	INI   Format = "ini"
)

// Selector names a part. Its JSON is a stored format.
type Selector struct {
	Format Format `json:"format"`
	// Match is the regular expression that finds a line, if there is one.
	Match string `json:"match,omitempty"`
	// All selects every such line. Otherwise there may be only one.
	All bool `json:"all,omitempty"`
	// Block is the name in a block's markers, and Comment what they start with.
	Block   string `json:"block,omitempty"`
	Comment string `json:"comment,omitempty"`
	// Keys is the way to a value, joined by keySeparator.
	Keys string `json:"keys,omitempty"`
	// Table means that a map is wanted there, whatever it holds.
	Table bool `json:"table,omitempty"`
}

const keySeparator = "\x1f"

func (s Selector) path() []string { return strings.Split(s.Keys, keySeparator) }

// String names the part for people.
func (s Selector) String() string {
	if s.Format == Line || s.Format == Block {
		return "the " + string(s.Format)
	}
	return strings.Join(s.path(), ".")
}

// Hints help to find a part, and to place a new one.
type Hints struct {
	// Own are the values that the caller has given a line, or is about to.
	Own []string
	// GivingBack means that an earlier edit is being taken back. Its own line is then picked even
	// if others match too, and the maps and sections that it brought go once they are empty.
	GivingBack bool
	// A new line or block goes before the first line that Before matches, or after the last that After matches.
	Before, After string
	// Original is the text as it once was. What comes back takes the place that it had there.
	Original string
}

// An editor handles one format. Its texts have no byte order mark.
type editor interface {
	get(text string, s Selector, h Hints) (string, error)
	set(text string, s Selector, value string, h Hints) (string, error)
}

const byteOrderMark = "\ufeff"

func editorFor(text string, format Format) (editor, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it is binary or UTF-16, and not plain text")
	}
	switch format {
	case Line:
		return lineEditor{}, nil
	case Block:
		return blockEditor{}, nil
	case JSON:
		return jsonEditor{}, nil
	case TOML:
		return tomlEditor{}, nil
	case INI:
		return iniEditor{}, nil
	}
	return nil, fmt.Errorf("this version of nodectl cannot edit %q", format)
}

// Get returns the value of a part.
func Get(text string, s Selector, h Hints) (string, error) {
	e, err := editorFor(text, s.Format)
	if err != nil {
		return "", err
	}
	return e.get(strings.TrimPrefix(text, byteOrderMark), s, h)
}

// Set returns the text with a part set to a value. If the part has that value, the text stays as it is.
func Set(text string, s Selector, value string, h Hints) (string, error) {
	h.Own = append(h.Own[:len(h.Own):len(h.Own)], value)
	if now, err := Get(text, s, h); err != nil || now == value {
		return text, err
	}
	e, err := editorFor(text, s.Format)
	if err != nil {
		return "", err
	}
	body := strings.TrimPrefix(text, byteOrderMark)
	h.Original = strings.TrimPrefix(h.Original, byteOrderMark)
	edited, err := e.set(body, s, value, h)
	return strings.TrimSuffix(text, body) + edited, err
}
