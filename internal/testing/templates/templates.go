// Package templates has what the tests of Jinja share: recorded cases, a generator of templates, and a way to render them.
package templates

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec/tree"
)

// Case is a template with the bytes that Ansible gave for it.
type Case struct {
	Template string `json:"template"`
	Output   string `json:"output"`
}

// Site is a folder with vars.yaml, cases.json and the templates that the cases name.
type Site struct {
	Folder string
	Cases  []Case
	vars   *tree.Node
}

// Open reads a site.
func Open(t testing.TB, folder string) *Site {
	t.Helper()
	s := &Site{Folder: folder}
	data, err := os.ReadFile(filepath.Join(folder, "cases.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &s.Cases))
	data, err = os.ReadFile(filepath.Join(folder, "vars.yaml"))
	require.NoError(t, err)
	parsed := tree.Parse([]tree.Input{{Name: "vars.yaml", Data: data}})[0]
	require.Empty(t, parsed.Problems)
	s.vars = parsed.Documents[0]
	return s
}

// Render renders a template under the name t.j2.
func (s *Site) Render(template string) (string, error) {
	engine := jinja.Engine{Read: func(location string) ([]byte, error) {
		if location == "t.j2" {
			return []byte(template), nil
		}
		return os.ReadFile(location)
	}}
	return engine.Render("t.j2", []string{s.Folder}, s)
}

// Lookup implements jinja.Variables.
func (s *Site) Lookup(name string) (*tree.Node, error) {
	for key, value := range s.vars.Pairs() {
		if key.Text == name {
			return value, nil
		}
	}
	return nil, nil
}

// HasGroup implements jinja.Variables.
func (s *Site) HasGroup(string) bool { return false }
