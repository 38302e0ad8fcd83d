package spec

import "strings"

// Conceal marks every file, edit and unit whose text holds a secret value as secret, whatever its entry says.
func (s *Merged) Conceal(value string) {
	holds := func(text *string) bool { return text != nil && strings.Contains(*text, value) }
	for i := range s.Files {
		if file := &s.Files[i]; holds(file.Content) {
			file.conceal()
			file.packed.form = ""
		}
	}
	for i := range s.Edits {
		quoted := Quote(value)
		if edit := &s.Edits[i]; holds(edit.Line) || holds(edit.Block) || strings.Contains(string(edit.Merge), quoted[1:len(quoted)-1]) {
			edit.conceal()
		}
	}
	for i := range s.Services {
		service := &s.Services[i]
		service.Secret = service.Secret || holds(service.Unit)
		for _, text := range service.DropIns {
			service.Secret = service.Secret || holds(&text)
		}
	}
}
