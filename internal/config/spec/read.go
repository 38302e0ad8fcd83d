package spec

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

const (
	// APIVersion is what nodectl's own documents declare.
	APIVersion = "nodectl/v1"
	// MaxSize bounds all inputs together, in bytes.
	MaxSize = tree.MaxSize
	// MaxTasks bounds a spec's tasks.
	MaxTasks = 200_000

	tooLarge     = "the spec is larger than 64 MiB, which is the limit; move large content into files and name them with source"
	tooManyTasks = "the spec declares more than 200,000 tasks, which is the limit"
)

// Input is one file of a spec.
type Input = tree.Input

// Options give the values that come from outside the spec.
type Options struct {
	// Set overrides variables and facts.
	Set map[string]string
	// Fact gives node.hostname, node.arch or node.ip. It is asked only for those in use.
	Fact func(name string) (string, error)
	// Download reads a config that a Butane or Ignition config merges. It may be nil.
	Download func(url string) ([]byte, error)
}

// document is a nodectl document as it is written.
type document struct {
	APIVersion string            `yaml:"apiVersion" enum:"nodectl/v1" doc:"The version of the format."`
	Vars       map[string]string `yaml:"vars" alias:"variables" doc:"Variables, used as ${name}. --set overrides them."`
	Merged     `yaml:",inline"`
}

// Read merges and checks inputs. Its error joins every *ProblemError, in the order of the inputs.
func (f *Format) Read(inputs []Input, options Options) (s *Merged, warnings []string, err error) {
	d := &decoder{
		format:    f,
		fromKops:  map[*tree.Node]bool{},
		variables: variables{Options: options, known: map[string]string{}, sampled: sampleFacts(), used: map[string]bool{}, unreadable: map[string]bool{}},
	}
	s = d.read(inputs)
	if d.varsLost {
		// The unreadable part may declare the missing variables, and an error for each would hide the cause.
		d.problems.list = slices.DeleteFunc(d.problems.list, func(p *ProblemError) bool { return errors.Is(p.Err, errUnknownVariable) })
	}
	for _, warning := range d.warnings.sorted(inputs) {
		warnings = append(warnings, warning.Error())
	}
	if err := errors.Join(d.problems.sorted(inputs)...); err != nil {
		return nil, warnings, err
	}
	return s, warnings, nil
}

func (d *decoder) read(inputs []Input) *Merged {
	all := d.parse(inputs)
	if !slices.ContainsFunc(all.foreign, isOSC) {
		for _, object := range all.secrets {
			d.refuseKind(object)
		}
	}
	if len(all.own)+len(all.foreign) == 0 {
		if d.problems.count == 0 {
			d.refuseEmpty(inputs)
		}
		return nil
	}
	merged, whole := d.format.newDocument()
	d.readAhead(all.own)
	d.decode(all.own, whole, scope{field: &field{}})
	s := &merged.Merged
	d.problems.add(Position{}, s.checkSections())
	d.addForeign(s, all)
	s.Node.Role, s.readsFiles = d.variables.role, d.readFiles
	if max(d.entries, d.format.countEntries(s)) > MaxTasks {
		d.problems.add(Position{File: inputs[0].Name}, errors.New(tooManyTasks))
	}
	d.checkSet()
	return s
}

func (d *decoder) addForeign(s *Merged, all documents) {
	for _, n := range all.foreign {
		switch {
		case isOSC(n):
			d.addOSC(s, n, all.secrets)
		case isIgnition(n):
			d.addIgnition(s, d.readIgnition(n))
		default:
			var config butane
			d.decodeForeign(n, reflect.ValueOf(&config))
			d.addIgnition(s, config.ignitionConfig)
		}
	}
	if len(all.foreign) > 0 {
		d.dropRepeats(reflect.ValueOf(&s.Files).Elem(), "files")
		d.dropRepeats(reflect.ValueOf(&s.Services).Elem(), "services")
		d.dropRepeats(reflect.ValueOf(&s.Users).Elem(), "users")
		d.dropRepeats(reflect.ValueOf(&s.Groups).Elem(), "groups")
	}
}

func (d *decoder) refuseEmpty(inputs []Input) {
	var at Position
	if len(inputs) > 0 {
		at.File = inputs[0].Name
	}
	d.problems.add(at, errors.New("the spec is empty: it holds no documents to apply; to release everything, give one that says only `apiVersion: "+APIVersion+"`"))
}

// readAhead decodes what the rest depends on: the variables and the node's role.
func (d *decoder) readAhead(documents []*tree.Node) {
	l := layoutOf(reflect.TypeFor[document]())
	vars := valuesOf(documents, "vars")
	d.decode(vars, reflect.ValueOf(&d.variables.declared).Elem(), scope{field: l.byKey["vars"]})
	for _, n := range vars {
		d.varsLost = d.varsLost || n.Kind != tree.Map && n.Kind != tree.Null
		for key := range n.Pairs() {
			if _, declared := d.variables.declared[key.Text]; !declared {
				d.variables.unreadable[key.Text] = true
			}
			if !isVariableName(key.Text) || strings.HasPrefix(key.Text, "node.") {
				d.problems.at(key, "a variable's name has letters, digits and _-. and does not start with node.; facts are overridden with --set")
			}
		}
	}
	var node Node
	d.decode(valuesOf(documents, "node"), reflect.ValueOf(&node).Elem(), scope{field: l.byKey["node"]})
	if d.variables.role = node.Role; node.Role == "" {
		d.variables.role = defaultRole
	}
}

// checkSet reports a --set that has no effect, which is most likely misspelt.
func (d *decoder) checkSet() {
	v := &d.variables
	for _, name := range slices.Sorted(maps.Keys(v.Set)) {
		_, declared := v.declared[name]
		switch {
		case strings.HasPrefix(name, "node.") && !isFact(name):
			d.problems.add(Position{}, Position{}.Errorf("--set %.60q: the facts are node.hostname, node.arch and node.ip", name))
		case !declared && !v.unreadable[name] && !v.used[name] && !isFact(name):
			d.warnings.add(Position{}, Position{}.Errorf("--set %.60q has no effect: the spec neither declares nor uses that variable", name))
		}
	}
}
