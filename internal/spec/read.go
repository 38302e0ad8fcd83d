package spec

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/spec/tree"
)

const (
	// APIVersion is what nodectl's own documents declare.
	APIVersion = "nodectl/v1"
	// MaxSize bounds all inputs together, in bytes.
	MaxSize = tree.MaxSize
	// MaxTasks bounds a spec's tasks.
	MaxTasks = 200_000

	tooLarge = "the spec is larger than 64 MiB, which is the limit; move large content into files and name them with source"
)

// Input is one file of a spec.
type Input struct {
	// Name is a path or URL, for messages.
	Name string
	// Base is the absolute folder or URL that relative paths resolve against.
	Base string
	Data []byte
}

// Options give the values that do not stand in the spec.
type Options struct {
	// Set overrides variables and facts.
	Set map[string]string
	// Fact gives node.hostname, node.arch or node.ip. It is asked only for those in use.
	Fact func(name string) (string, error)
}

// document is a nodectl document as it is written.
type document struct {
	APIVersion string            `yaml:"apiVersion" enum:"nodectl/v1" doc:"The version of the format."`
	Vars       map[string]string `yaml:"vars" alias:"variables" doc:"Variables, used as ${name}. --set overrides them."`
	Spec       `yaml:",inline"`
}

// Read merges and checks inputs. Its error joins every *Problem, in the order of the inputs.
func Read(inputs []Input, options Options) (s *Spec, warnings []string, err error) {
	d := &decoder{
		fromKops:  map[*tree.Node]bool{},
		variables: variables{Options: options, known: map[string]string{}, sampled: sampleFacts(), used: map[string]bool{}},
	}
	s = d.read(inputs)
	for _, warning := range d.warnings.sorted(inputs) {
		warnings = append(warnings, warning.Error())
	}
	if err := errors.Join(d.problems.sorted(inputs)...); err != nil {
		return nil, warnings, err
	}
	return s, warnings, nil
}

func (d *decoder) read(inputs []Input) *Spec {
	own, foreign := d.sortDocuments(d.parse(inputs))
	if len(own)+len(foreign) == 0 {
		if d.problems.count == 0 {
			d.refuseEmpty(inputs)
		}
		return nil
	}
	var merged document
	d.readAhead(own)
	d.decode(own, reflect.ValueOf(&merged).Elem(), scope{field: &field{key: "the document"}})
	s := &merged.Spec
	s.Node.Role = d.variables.role
	for _, add := range foreign {
		add(s)
	}
	if len(foreign) > 0 {
		d.dropRepeats(reflect.ValueOf(&s.Files).Elem(), "files")
		d.dropRepeats(reflect.ValueOf(&s.Services).Elem(), "services")
	}
	if max(d.entries, s.countEntries()) > MaxTasks {
		d.problems.add(Position{File: inputs[0].Name}, errors.New("the spec declares more than 200,000 tasks, which is the limit"))
	}
	d.checkSet()
	return s
}

func (d *decoder) parse(inputs []Input) (documents []*tree.Node) {
	size := 0
	for _, input := range inputs {
		if size += len(input.Data); size > MaxSize {
			d.problems.add(Position{File: input.Name}, errors.New(tooLarge))
			return nil
		}
	}
	var parser tree.Parser
	for _, input := range inputs {
		parsed, problems := parser.Parse(input.Name, input.Base, input.Data)
		for _, problem := range problems {
			d.problems.add(Position{File: input.Name, Line: problem.Line, Column: problem.Column}, errors.New(problem.Message))
		}
		for _, root := range parsed {
			if root.Kind == tree.List && root.Source.JSON {
				// JSON has no other way to hold several documents.
				documents = append(documents, root.Items...)
			} else {
				documents = append(documents, root)
			}
		}
	}
	return present(documents)
}

// sortDocuments returns nodectl's own documents, kops' rewritten as such, and what adds the other formats.
func (d *decoder) sortDocuments(documents []*tree.Node) (own []*tree.Node, foreign []func(*Spec)) {
	for _, n := range documents {
		version, kind := n.TextAt("apiVersion"), n.TextAt("kind")
		group, _, _ := strings.Cut(version, "/")
		switch {
		case n.Kind != tree.Map:
			d.problems.at(n, "a document is `key: value` lines that start with `apiVersion: %s`, but this is %s", APIVersion, n.Kind)
		case len(n.Items) == 0:
		case version == APIVersion:
			own = append(own, n)
		case kind == "Addons":
			own = append(own, d.kopsChannel(n)...)
		case group == "kops.k8s.io" || group == "kops":
			if kind == "Cluster" {
				own = append(own, d.kopsCluster(n))
			}
		//FOREIGN
		case n.Get("ignition") != nil:
			d.problems.at(n, "Ignition JSON is not supported; give the Butane config that it was made from")
		case kind != "" && group != "nodectl":
			d.problems.at(n.Get("kind"), "kind %.60q is not supported; nodectl reads its own documents, a kops Cluster or Addons channel, an OperatingSystemConfig and Butane, and Kubernetes objects go under addons", kind)
		default:
			own = append(own, n)
		}
	}
	return own, foreign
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
		for key := range n.Pairs() {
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

// checkSet tells of a --set that has no effect, which is most likely misspelt.
func (d *decoder) checkSet() {
	v := &d.variables
	for _, name := range slices.Sorted(maps.Keys(v.Set)) {
		_, declared := v.declared[name]
		switch {
		case strings.HasPrefix(name, "node.") && !isFact(name):
			d.problems.add(Position{}, Position{}.Errorf("--set %.60q: the facts are node.hostname, node.arch and node.ip", name))
		case !declared && !v.used[name] && !isFact(name):
			d.warnings.add(Position{}, Position{}.Errorf("--set %.60q has no effect: the spec neither declares nor uses that variable", name))
		}
	}
}
