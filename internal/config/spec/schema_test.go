package spec_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"nodectl/internal/config/spec"
)

func compileSchema(t *testing.T) (*jsonschema.Schema, any) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(specFormat.Schema()))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("spec.json", document))
	schema, err := compiler.Compile("spec.json")
	require.NoError(t, err)
	return schema, document
}

// validate checks the nodectl documents in text, as an editor would.
func validate(schema *jsonschema.Schema, text string) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if document == nil || document["kind"] != nil || document["variant"] != nil {
			continue
		}
		if err := schema.Validate(document); err != nil {
			return err
		}
	}
}

func TestSchema(t *testing.T) {
	schema, _ := compileSchema(t)
	require.NoError(t, validate(schema, everything))
	require.NoError(t, validate(schema, render(t, read(t, everything, sampleKops), spec.RenderOptions{ShowSecrets: true})))
	require.NoError(t, validate(schema, "x-a: &a {mode: '${m}'}\nfiles: {<<: *a, path: '${p}', secret: yes, restarts: a}\nservices:\n"))
	for _, text := range []string{
		"file: []", "files: [{mode: '644'}]", "files: [{path: a}]", "files: [{path: /a, mode: '999'}]", "files: [{path: /a, type: folder}]",
		"files: [{path: /a, secret: maybe}]", "services: [{name: a, health: {timeout: soon}}]", "sysctls: [a]", "cluster: {networking: {cillium: {}}}",
	} {
		assert.ErrorAs(t, validate(schema, text), new(*jsonschema.ValidationError), text)
	}
}

func TestEveryKeyIsDescribed(t *testing.T) {
	var walk func(value any)
	walk = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item)
			}
		case map[string]any:
			properties, _ := value["properties"].(map[string]any)
			for key, property := range properties {
				assert.Contains(t, property, "description", key)
			}
			for _, item := range value {
				walk(item)
			}
		}
	}
	_, document := compileSchema(t)
	walk(document)
}

const repository = "../../.."

// readAsShown reads a spec, and gives it the variables that its instructions have the user --set.
func readAsShown(given []spec.Input) error {
	options := spec.Options{Fact: sampleFact, Set: map[string]string{}}
	options.Template = func(location string) ([]byte, error) {
		if strings.HasPrefix(location, "/etc/nodectl/") {
			// The docs only name their templates.
			return []byte("[Service]\nExecStart=/bin/true\n"), nil
		}
		return os.ReadFile(location)
	}
	for _, input := range given {
		for _, match := range regexp.MustCompile(`--set ([\w.-]+)=(\S+)`).FindAllSubmatch(input.Data, -1) {
			options.Set[string(match[1])] = string(match[2])
		}
	}
	_, _, err := specFormat.Read(given, options)
	return err
}

func TestExamples(t *testing.T) {
	schema, _ := compileSchema(t)
	folders := map[string]bool{}
	require.NoError(t, filepath.WalkDir(repository+"/examples", func(name string, _ fs.DirEntry, err error) error {
		// The site also has a playbook and files of variables.
		if filepath.Ext(name) == ".yaml" && (!strings.Contains(name, "/site/") || strings.Contains(name, "/site/spec/")) {
			folders[filepath.Dir(name)] = true
		}
		return err
	}))
	require.NotEmpty(t, folders)
	for folder := range folders {
		given, err := spec.ReadPath(folder)
		require.NoError(t, err)
		for _, input := range given {
			require.NoError(t, validate(schema, string(input.Data)), input.Name)
		}
		assert.NoError(t, readAsShown(given))
	}
}

func TestYAMLInTheDocs(t *testing.T) {
	schema, _ := compileSchema(t)
	pages, err := filepath.Glob(repository + "/docs/*.md")
	require.NoError(t, err)
	readme, err := filepath.Glob(repository + "/README.md")
	require.NoError(t, err)
	blocks := 0
	for _, page := range append(pages, readme...) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```").FindAllSubmatchIndex(text, -1) {
			if bytes.HasPrefix(text[match[2]:], []byte("- hosts:")) {
				continue // It is a playbook.
			}
			blocks++
			// Blank lines in front make the messages give the page's own line numbers.
			line := bytes.Count(text[:match[2]], []byte("\n"))
			block := strings.Repeat("\n", line) + string(text[match[2]:match[3]])
			assert.NoError(t, readAsShown([]spec.Input{{Name: page, Base: "/etc/nodectl", Data: []byte(block)}}))
			assert.NoError(t, validate(schema, block), "%s:%d", page, line)
		}
	}
	assert.NotZero(t, blocks)
}
