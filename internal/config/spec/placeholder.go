package spec

import (
	"slices"
	"strings"
)

// placeholder stands for the staged file in a file's validate.
const placeholder = "{}"

// foreignPlaceholder returns what another tool would replace with the staged file, if a command holds that.
func foreignPlaceholder(command Command) string {
	for _, argument := range command {
		switch {
		case strings.Contains(argument, "%s"): // Ansible
			return "%s"
		case strings.Contains(argument, "%{path}"): // Chef
			return "%{path}"
		case argument == "%" || strings.HasSuffix(argument, " %") || strings.HasSuffix(argument, "=%"): // Puppet
			return "%"
		}
	}
	return ""
}

// warnOfValidate finds a validate that never sees the new content, and so passes whatever that is.
func warnOfValidate(entry Position, path string, validate Command) error {
	holds := func(text string) bool {
		return slices.ContainsFunc(validate, func(argument string) bool { return strings.Contains(argument, text) })
	}
	if len(validate) == 0 || holds(placeholder) {
		return nil
	}
	at := entry.Of("validate")
	if foreign := foreignPlaceholder(validate); foreign != "" {
		return at.Errorf(`validate does not check the new content, since %s is passed on as it is; write "{}" in its place`, foreign)
	}
	if holds(path) {
		return at.Errorf(`validate checks the old file, since the new content is not at its path yet; write "{}" in place of the path`)
	}
	return at.Errorf(`validate has no "{}", so it runs before the file changes and does not check the new content; ` +
		`pass "{}" to it as the file to check, or make it the validate of the service, which runs once all files are in place`)
}

// Warn finds a validate that was written for a file.
func (s *Service) Warn() error {
	for i, argument := range s.Validate {
		// These two programs have their own use for {} and %s.
		if i == 0 && slices.ContainsFunc([]string{"find", "printf"}, func(name string) bool { return strings.HasSuffix("/"+argument, "/"+name) }) {
			break
		}
		if argument == placeholder || argument == "%s" {
			return s.At.Of("validate").Errorf("%s is passed on as it is in a service's validate, which runs once all files are in place; write the file's path", argument)
		}
	}
	return nil
}
