package systemd

import (
	"iter"
	"slices"
	"strings"
)

// Setting is one assignment in a unit file.
type Setting struct {
	Section string `json:"section"`
	Key     string `json:"key"`
	Value   string `json:"value,omitempty"`
}

// Settings are assignments in the order that systemd reads them.
type Settings []Setting

// Parse reads a unit file or a drop-in. Like systemd, it skips what it
// cannot read. go-systemd's parser does not, and stops at lines of 2 KiB, which
// a kubelet's command line can exceed.
func Parse(text string) Settings {
	var settings Settings
	section := ""
	for line := range logicalLines(text) {
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			section = line[1 : len(line)-1]
		} else if key, value, ok := strings.Cut(line, "="); ok && section != "" {
			settings = append(settings, Setting{Section: section, Key: strings.TrimSpace(key), Value: strings.TrimSpace(value)})
		}
	}
	return settings
}

// logicalLines drops comments, and joins lines that end in a backslash.
func logicalLines(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var joined strings.Builder
		for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
			if start := strings.TrimSpace(line); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
				continue
			}
			line = strings.TrimRight(line, "\r\n")
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
				joined.WriteString(line[:len(line)-1] + " ")
				continue
			}
			if !yield(strings.TrimSpace(joined.String() + line)) {
				return
			}
			joined.Reset()
		}
		yield(strings.TrimSpace(joined.String()))
	}
}

// Section returns the settings of one section.
func (s Settings) Section(name string) Settings {
	var section Settings
	for _, setting := range s {
		if setting.Section == name {
			section = append(section, setting)
		}
	}
	return section
}

// Value returns a key's last value.
func (s Settings) Value(section, key string) string {
	for _, setting := range slices.Backward(s) {
		if setting.Section == section && setting.Key == key {
			return setting.Value
		}
	}
	return ""
}

// IsTrue reads a key as a boolean.
func (s Settings) IsTrue(section, key string) bool {
	return slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(s.Value(section, key)))
}

// Units returns the units that some keys name in the text of the unit called name.
func (s Settings) Units(name, section string, keys ...string) []string {
	var units []string
	for _, key := range keys {
		for _, word := range s.words(section, key) {
			units = append(units, specifiers(nil).expand(word, name))
		}
	}
	return units
}

// words reads a key as a list. Assignments add up, and an empty one clears the list.
func (s Settings) words(section, key string) []string {
	var words []string
	for _, setting := range s {
		if setting.Section != section || setting.Key != key {
			continue
		}
		if setting.Value == "" {
			words = nil
		}
		for word := range strings.FieldsSeq(setting.Value) {
			words = append(words, strings.Trim(word, `"'`))
		}
	}
	return words
}
