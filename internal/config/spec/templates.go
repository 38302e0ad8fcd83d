package spec

import (
	"errors"
	"slices"
	"strings"

	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec/tree"
)

// templated is an entry whose text may come from a template.
type templated interface {
	// template returns the field with the template's location, and the field for the result.
	template() (location *string, text **string)
}

func (f *File) template() (location *string, text **string)    { return &f.Template, &f.Content }
func (s *Service) template() (location *string, text **string) { return &s.Template, &s.Unit }

// TemplateFolders returns where the templates that another one names are looked for, in Ansible's order.
// base is the folder of the document.
func TemplateFolders(base, template string) []string {
	own := template[:strings.LastIndex(template, "/")+1]
	if base == "" || !isFetchable(base) {
		return []string{own}
	}
	base = strings.TrimSuffix(base, "/") + "/"
	folders := []string{base + "templates/", base}
	if !slices.Contains(folders, own) {
		folders = append(folders, own)
	}
	return folders
}

func (d *decoder) renderTemplate(entry templated, at Position) {
	field, text := entry.template()
	location := *field
	if *field, at = "", at.Of("template"); location == "" {
		return
	}
	if d.varsLost {
		// That has been reported, and a missing variable here would hide it.
		return
	}
	if d.templates.Read == nil {
		d.problems.add(at, errors.New("template: templates cannot be read here"))
		return
	}
	seen := &templateVariables{variables: &d.variables}
	result, err := d.templates.Render(location, TemplateFolders(at.base(), location), seen)
	if failure, ok := errors.AsType[*jinja.Error](err); ok && seen.readSecret {
		failure.Remark = ""
	}
	if err == nil {
		err = d.variables.grow(len(result))
	}
	if err != nil {
		d.problems.add(at, at.Errorf("template: %w", err))
		return
	}
	*text, d.usedSecret = &result, d.usedSecret || seen.readSecret
}

// templateVariables are the variables as one template sees them.
type templateVariables struct {
	*variables
	readSecret bool
}

func (t *templateVariables) Lookup(name string) (*tree.Node, error) {
	n, err := t.lookup(name, false)
	t.readSecret = t.readSecret || n != nil && holdsSecretValue(n)
	return n, err
}

func (t *templateVariables) HasGroup(name string) bool {
	first, _, _ := strings.Cut(name, ".")
	return name == "node" || slices.ContainsFunc(t.dotted[first], func(other string) bool {
		return strings.HasPrefix(other, name+".") && t.winning(other, false).value != nil
	})
}

func holdsSecretValue(n *tree.Node) bool {
	return n.Source.Secret != "" || slices.ContainsFunc(n.Items, holdsSecretValue)
}
