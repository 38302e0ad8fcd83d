package spec

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"nodectl/internal/config/spec/tree"
)

// decimalModes are common modes as Kubernetes and Ignition print them, where the digits pass for octal too.
var decimalModes = map[string]string{"256": "0400", "365": "0555", "416": "0640", "420": "0644", "432": "0660", "436": "0664", "511": "0777"}

// decodeScalar says whether the value was valid. No message quotes it, as it may be secret.
func (d *decoder) decodeScalar(n *tree.Node, into reflect.Value, s scope) bool {
	text, ok := d.text(n, s)
	if !ok {
		if into.Kind() == reflect.String && len(s.enum) > 0 {
			// Checks can then tell a wrong word from the default.
			into.SetString(n.Text)
		}
		return false
	}
	if into.Type() == reflect.TypeFor[Mode]() && n.Source.JSON && n.Bare {
		d.problems.at(n, `%s: a number is ambiguous in JSON, where 420 may stand for 0644; write a string such as "0644"`, s.key)
		return false
	}
	if into.Type() == reflect.TypeFor[Mode]() && n.Bare && decimalModes[text] != "" {
		d.warnings.at(n, "%s: %s is read as octal, where other tools mean %s by it; write that, or 0%[2]s if this is meant", s.key, text, decimalModes[text])
	}
	err := parseInto(text, into)
	if err == nil && s.is(positive) && (into.IsZero() || into.CanInt() && into.Int() < 0) {
		err = errors.New("must be more than zero; leave it out for the default")
	}
	if err != nil {
		d.problems.at(n, "%s: %w", s.key, err)
		return false
	}
	before := d.problems.count
	if into.Kind() == reflect.Struct {
		if l := layoutOf(into.Type()); l.at != nil {
			l.setPosition(into, positionOfAll([]*tree.Node{n}))
		}
	}
	d.check(into, positionOf(n), before)
	return d.problems.count == before
}

func parseInto(text string, into reflect.Value) error {
	if short, ok := into.Addr().Interface().(shorthand); ok {
		return short.FromText(text)
	}
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		value, err := parseBool(text)
		into.SetBool(value)
		return err
	case into.CanInt() || into.CanUint():
		number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
		switch {
		case err != nil:
			return errors.New("expected a whole number")
		case into.CanInt() && !into.OverflowInt(number):
			into.SetInt(number)
		case into.CanUint() && number >= 0 && !into.OverflowUint(uint64(number)):
			into.SetUint(uint64(number))
		default:
			return errors.New("the number is out of range")
		}
	default:
		panic("internal error: the spec cannot hold a " + into.Type().String())
	}
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "y":
		return true, nil
	case "false", "no", "off", "n":
		return false, nil
	}
	return false, errors.New("expected true or false")
}

// invisible are the characters that come along with text copied from a web page.
const invisible = "\u00a0\u200b\u2003\u202f\ufeff"

// text returns a single value, expanded and checked as its field's tags say.
func (d *decoder) text(n *tree.Node, s scope) (string, bool) {
	if !d.isSingleValue(n, s) {
		return "", false
	}
	text, err := d.substitute(n, s)
	if err == nil {
		leavesFolder := s.is(location) && strings.HasPrefix(path.Clean(text), "../")
		if text, err = conform(text, n.Source.Base, s.field); leavesFolder {
			d.outside = append(d.outside, text)
		}
	}
	if err != nil {
		d.problems.at(n, "%s: %w", s.key, err)
	}
	return text, err == nil
}

func (d *decoder) isSingleValue(n *tree.Node, s scope) bool {
	switch {
	case n.Kind == tree.Invalid:
	case n.Kind == tree.Map || n.Kind == tree.List && n.Bare && s.is(expandable):
		d.problems.at(n, `%s: expected a single value, found %s; put text that holds ": " or starts with a bracket in quotes or under |`, s.key, n.Kind)
	case n.Kind != tree.Scalar:
		d.problems.at(n, "%s: expected a single value, found %s", s.key, n.Kind)
	case n.Bare && strings.Trim(n.Text, invisible) != n.Text:
		d.problems.at(n, "%s: starts or ends with a no-break or invisible space; remove it, or use quotes if it is meant", s.key)
	default:
		return true
	}
	return false
}

func conform(text, base string, f *field) (string, error) {
	switch {
	case text == "" && f.is(required|notEmpty|unitName):
		return "", errors.New("must not be empty")
	case text == "":
		return "", nil
	case f.is(oneLine) && !isOneLine(text):
		return "", errors.New("must be one line of text, without control characters")
	case len(f.enum) > 0 && !slices.Contains(f.enum, text):
		if meant := nearest(text, f.enum); meant != "" {
			return "", fmt.Errorf("expected %s; did you mean %q?", either(f.enum), meant)
		}
		if len(text) != utf8.RuneCountInString(text) {
			return "", fmt.Errorf("holds characters that are not ASCII; expected %s", either(f.enum))
		}
		return "", fmt.Errorf("expected %s", either(f.enum))
	case f.is(nodePath):
		return CleanPath(text)
	case f.is(location):
		return resolve(base, text)
	case f.is(unitName):
		return FullUnitName(text)
	}
	return text, nil
}

func isOneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
}
