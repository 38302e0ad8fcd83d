package loader

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
)

// readDocuments parses the documents, and marks every entry that holds a secret variable as secret.
func readDocuments(documents []spec.Input, options spec.Options, secretNames []string) (*spec.Merged, []string, error) {
	if err := checkSecretUses(documents, options, secretNames); err != nil {
		return nil, nil, err
	}
	s, warnings, err := compile.Format().Read(documents, options)
	for _, name := range secretNames {
		value := options.Set[name]
		if err == nil {
			s.Conceal(value)
		} else if strings.Contains(err.Error(), value) {
			err = errors.New(strings.ReplaceAll(err.Error(), value, "${"+name+"}"))
		}
	}
	return s, warnings, err
}

// checkSecretUses refuses a secret variable in a place that nodectl shows, such as a path or a command.
// It reads the spec with markers for the values, since a short value could also appear there by chance.
func checkSecretUses(documents []spec.Input, options spec.Options, secretNames []string) error {
	if len(secretNames) == 0 {
		return nil
	}
	marker := func(i int) string { return fmt.Sprintf("secret-variable-%d-", i) }
	marked := options
	marked.Set = maps.Clone(options.Set)
	for i, name := range secretNames {
		marked.Set[name] = marker(i)
		if strings.HasPrefix(options.Set[name], "$") {
			// It may be a password's hash, which is told by this.
			marked.Set[name] = "$" + marker(i)
		}
	}
	s, _, err := compile.Format().Read(documents, marked)
	if err != nil {
		if _, _, withValues := compile.Format().Read(documents, options); withValues == nil || withValues.Error() != err.Error() {
			return fmt.Errorf("%w\n(a --secret variable can be used only in the text of a file, an edit or a unit, in a passwordHash, or in env)", err)
		}
		return err
	}
	for i := range secretNames {
		s.Conceal(marker(i))
	}
	var shown strings.Builder
	if err := spec.Render(&shown, s, spec.RenderOptions{}); err != nil {
		return err
	}
	for line := range strings.Lines(shown.String()) {
		for i, name := range secretNames {
			if strings.Contains(line, marker(i)) {
				return fmt.Errorf("--secret %s is used where nodectl would show it, in `%s`: put it in the text of a file or unit, and refer to that",
					name, strings.ReplaceAll(strings.TrimSpace(line), marker(i), "${"+name+"}"))
			}
		}
	}
	return nil
}
