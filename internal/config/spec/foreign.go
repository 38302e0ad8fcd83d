package spec

import (
	"errors"
	"reflect"
	"strconv"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// decodeForeign decodes a document of another format. Those have no variables,
// and their own tools tolerate unknown keys.
func (d *decoder) decodeForeign(n *tree.Node, into reflect.Value) {
	d.decode([]*tree.Node{n}, into.Elem(), scope{field: &field{}, literal: true, tolerant: true})
}

func (d *decoder) fail(at Position, format string, args ...any) {
	d.problems.add(at, at.Errorf(format, args...))
}

// addFile checks a file that another format has declared.
func (d *decoder) addFile(s *Merged, file File) {
	c := checklist{at: file.At}
	c.refuse(file.Path == "/", "path", unmanagedRoot)
	c.ownership(file.Owner, file.Group)
	d.problems.add(file.At, c.err())
	s.Files = append(s.Files, file)
}

// addService checks a unit that another format has declared.
func (d *decoder) addService(s *Merged, service Service) {
	if service.Name == "" {
		return
	}
	if strings.Contains(service.Name, "@.") {
		// Only a template's instances run.
		service.State = ""
	}
	d.check(reflect.ValueOf(&service).Elem(), Position{}, d.problems.count)
	s.Services = append(s.Services, service)
}

func (d *decoder) addDropIn(service *Service, at Position, name, text string) {
	if service.DropIns == nil {
		service.DropIns = map[string]string{}
	}
	if earlier, given := service.DropIns[name]; given && earlier != text {
		d.fail(at, "drop-in %.60q of %s is declared twice; remove one", name, service.Name)
	}
	service.DropIns[name] = text
}

// integerMode is a mode as Gardener and Butane read it: 0644 and 420 are the same number.
type integerMode uint32

func (m *integerMode) FromText(text string) error {
	bits, err := strconv.ParseUint(text, 0, 12)
	if err != nil {
		return errors.New("expected a number up to 07777, such as 0644 in octal or 420 in decimal")
	}
	*m = integerMode(bits)
	return nil
}

// foreignMode converts the mode under a key, and warns where its leading zero was probably forgotten.
func (d *decoder) foreignMode(at Position, key string, given *integerMode, fallback *Mode) *Mode {
	if given == nil {
		return fallback
	}
	mode, text := Mode(*given), ""
	if n := at.find(key); n != nil {
		text = n.Text
	}
	if octal, err := strconv.ParseUint(text, 8, 12); err == nil && !isUsual(mode) && isUsual(Mode(octal)) {
		d.warnings.add(at, at.Of(key).Errorf("%s: %s is decimal in this format and means %s; write 0%[2]s if octal was meant", key, text, mode.ToText()))
	}
	return &mode
}

// isUsual reports whether the owner may read, the group may do no more than the owner, and others no more than the group.
func isUsual(m Mode) bool {
	owner, group, others := m>>6&7, m>>3&7, m&7
	return owner&4 != 0 && group&^owner == 0 && others&^group == 0
}

// nonEmpty returns nil for empty text. In both formats, a unit with empty text has none.
func nonEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
