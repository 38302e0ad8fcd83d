//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// facts are short statements about an interface, such as "apply has --try with a value".
type facts map[string]bool

// missingFrom lists what is stated here and not in other.
func (f facts) missingFrom(other facts) []string {
	var missing []string
	for fact := range f {
		if !other[fact] {
			missing = append(missing, fact)
		}
	}
	slices.Sort(missing)
	return missing
}

func bothVersions(t *testing.T) (release, today site) {
	return newSite(t, rig.ReleasedBinary(t, "crashpoints")), newSite(t, rig.Binary(t, "crashpoints"))
}

var flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  `)

// addCommand notes a command's flags and those of its subcommands, which shell completion lists.
func (f facts) addCommand(s site, command string) {
	f["there is the command "+command] = true
	for _, flag := range flagInHelp.FindAllStringSubmatch(s.must(command+" --help"), -1) {
		short, long, takesValue := flag[1], flag[2], flag[3] != ""
		f[fmt.Sprintf("%s has %s, with a value: %t", command, long, takesValue)] = true
		if short != "" {
			f[fmt.Sprintf("%s has %s for %s", command, short, long)] = true
		}
	}
	completion := s.command("")
	completion.Args = slices.Concat([]string{s.binary, "__complete"}, strings.Fields(command), []string{""})
	for line := range strings.Lines(rig.Run(s.t, completion).Stdout) {
		if name, _, described := strings.Cut(line, "\t"); described && name != "help" && !strings.HasPrefix(name, "-") {
			f.addCommand(s, strings.TrimSpace(command+" "+name))
		}
	}
}

func TestEveryCommandAndFlagIsKept(t *testing.T) {
	t.Parallel()
	release, today := bothVersions(t)
	promised, offered := facts{}, facts{}
	// The second is hidden, and the unit of a live trial calls it.
	for _, command := range []string{"", "await-trial"} {
		promised.addCommand(release, command)
		offered.addCommand(today, command)
	}
	require.Contains(t, promised, "apply has --try, with a value: true")
	require.Contains(t, promised, "fleet status has -o for --output")
	assert.Empty(t, promised.missingFrom(offered))
}

// addJSON notes every key with its type, and the values of the keys that scripts branch on.
func (f facts) addJSON(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			f[path+"."+key+" is there"] = true
			f.addJSON(path+"."+key, member)
		}
	case []any:
		for _, element := range value {
			f.addJSON(path+"[]", element)
		}
	}
	if value != nil {
		f[fmt.Sprintf("%s is a %T", path, value)] = true
	}
	if slices.Contains([]string{".result", ".action", ".id", ".command", ".run", ".drift", ".sound"}, filepath.Ext(path)) {
		if _, isList := value.([]any); !isList {
			f[fmt.Sprintf("%s is %v", path, value)] = true
		}
	}
}

func TestExitCodesAndJSONKeysAreKept(t *testing.T) {
	t.Parallel()
	release, today := bothVersions(t)
	for _, step := range []struct {
		// A file is written before the command, if one is named.
		file, text string
		line       string
		exit       int
	}{
		{line: "version"},
		{line: "status"},
		{line: "rollback", exit: 1},
		{line: "apply --no-such-flag", exit: 1},
		{file: "spec.yaml", text: "files: [{path: relative}]", line: "validate -f spec.yaml", exit: 1},
		{line: "apply -f spec.yaml", exit: 1},
		{file: "spec.yaml", text: specOf("1"), line: "validate -f spec.yaml"},
		{line: "render -f spec.yaml"},
		{line: "plan -f spec.yaml --exit-code", exit: 3},
		{line: "apply -f spec.yaml -m why --set name=value"},
		{line: "apply"},
		{line: "plan --exit-code"},
		{file: "root/etc/app/app.conf", text: "edited\n", line: "status"},
		{line: "reconcile"},
		{file: "spec.yaml", text: failingSpec("2"), line: "apply", exit: 4},
		{line: "reconcile", exit: 6},
		{line: "status"},
		{line: "apply --no-rollback", exit: 5},
		{line: "status"},
		{line: "rollback"},
		{line: "pause --for 1h -m why"},
		{line: "reconcile"},
		{line: "status"},
		{line: "unpause"},
		{file: "spec.yaml", text: specOf("2"), line: "apply"},
		{line: "rotate cert:app"},
		{line: "rollback --dry-run"},
		{line: "history"},
		{line: "history 2 -p"},
		{line: "history --failed -n 1"},
		{line: "history --task /etc/app/app.conf"},
		{line: "history 99", exit: 1},
		{line: "diff 0 1"},
		{line: "forget file:/etc/theirs"},
		{line: "history --notes"},
		{line: "import /etc/theirs"},
		{line: "confirm", exit: 1},
		{line: "resume"},
		{line: "verify"},
		{line: "gc --keep 1"},
		{line: "rollback --to 0"},
		{file: "state/journal.db", text: "damaged", line: "verify", exit: 1},
		{line: "verify --repair"},
	} {
		outputs := map[site]facts{release: {}, today: {}}
		for s, output := range outputs {
			if step.file != "" {
				s.write(step.file, step.text)
			}
			result := s.try("-o json " + step.line)
			assert.Equal(t, step.exit, result.Code, result)
			if value := any(nil); json.Unmarshal([]byte(result.Stdout), &value) == nil {
				output.addJSON("", value)
			}
		}
		assert.Empty(t, outputs[release].missingFrom(outputs[today]), step.line)
	}
}

// schema collects what a JSON Schema allows, and what it demands.
type schema struct {
	root            map[string]any
	allows, demands facts
}

func schemaOf(s site) schema {
	collected := schema{allows: facts{}, demands: facts{}}
	require.NoError(s.t, json.Unmarshal([]byte(s.must("schema")), &collected.root))
	collected.add("", collected.root, nil)
	return collected
}

// add walks one part of the schema. It stops at a reference that it is already inside of.
func (s schema) add(path string, part any, inside []string) {
	keywords, _ := part.(map[string]any)
	for keyword, value := range keywords {
		list, isList := value.([]any)
		if !isList {
			list = []any{value}
		}
		for _, item := range list {
			switch keyword {
			case "$ref":
				if ref := item.(string); !slices.Contains(inside, ref) {
					s.add(path, s.lookUp(ref), append(slices.Clip(inside), ref))
				}
			case "properties":
				for key, property := range item.(map[string]any) {
					s.allows[path+"."+key] = true
					s.add(path+"."+key, property, inside)
				}
			case "anyOf", "oneOf", "allOf", "then", "else":
				s.add(path, item, inside)
			case "items", "additionalProperties":
				s.add(path+"[]", item, inside)
			case "type", "enum", "const":
				s.allows[fmt.Sprintf("%s may be %v", path, item)] = true
			case "required":
				s.demands[fmt.Sprintf("%s.%v", path, item)] = true
			}
		}
	}
}

func (s schema) lookUp(ref string) any {
	part := any(s.root)
	for _, key := range strings.Split(ref, "/")[1:] {
		part = part.(map[string]any)[key]
	}
	return part
}

func TestEverySpecKeyIsKept(t *testing.T) {
	t.Parallel()
	release, today := bothVersions(t)
	promised, offered := schemaOf(release), schemaOf(today)
	require.Contains(t, promised.allows, ".files[].ifMissing")
	assert.Empty(t, promised.allows.missingFrom(offered.allows))
	for _, key := range offered.demands.missingFrom(promised.demands) {
		assert.NotContains(t, promised.allows, key, "an optional key is now required")
	}

	examples, err := filepath.Glob(filepath.Join(rig.ReleasedSource(t), "examples", "*"))
	require.NoError(t, err)
	valid := 0
	for _, example := range examples {
		if release.try("validate -f "+example).Code == 0 {
			today.must("validate -f " + example)
			valid++
		}
	}
	assert.Positive(t, valid)
}
