package spec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"sync"

	"nodectl/internal/config/jinja"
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

// Options give the values that come from outside the spec. Each of the functions may be nil.
type Options struct {
	// Set overrides variables and facts. SecretNames are those of its variables that must never be shown.
	Set         map[string]string
	SecretNames []string
	VarsFiles   []VarsFile
	// Fact gives a fact such as node.hostname. It is asked only for those in use.
	Fact func(name string) (string, error)
	// Labels gives the labels of the node's Node object.
	Labels func() (map[string]string, error)
	// Download reads a config that a Butane or Ignition config merges.
	Download func(url string) ([]byte, error)
	// Template reads a template from a path or a URL. One that is not there is fs.ErrNotExist.
	Template func(location string) ([]byte, error)
}

// document is a nodectl document as it is written.
type document struct {
	APIVersion string                `yaml:"apiVersion" enum:"nodectl/v1" doc:"The version of the format."`
	When       *When                 `yaml:"when" spec:"ahead" doc:"Limits the whole document to the nodes that match every key given."`
	Defaults   map[string]*tree.Node `yaml:"defaults" spec:"ahead" doc:"Variables that any other layer overrides."`
	Vars       map[string]*tree.Node `yaml:"vars" spec:"ahead" alias:"variables" doc:"Variables, used as ${name} and in templates."`
	Overrides  map[string]*tree.Node `yaml:"overrides" spec:"ahead" doc:"Variables that only --vars and --set override."`
	Merged     `yaml:",inline"`
}

// Read merges and checks inputs. Its error joins every *ProblemError, in the order of the inputs.
func (f *Format) Read(inputs []Input, options Options) (s *Merged, warnings []string, err error) {
	d := f.newDecoder(options)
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

func (f *Format) newDecoder(options Options) *decoder {
	return &decoder{format: f, fromKops: map[*tree.Node]bool{}, variables: newVariables(options), templates: jinja.Engine{Read: options.Template}}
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
	d.decode(d.chooseDocuments(all.own), whole, scope{field: &field{}})
	s := &merged.Merged
	d.problems.add(Position{}, s.checkSections())
	d.addForeign(s, all)
	s.Node.Role, s.readsFiles, s.variables, s.outside = d.role(), d.readFiles, &d.variables, d.outside
	if max(d.entries, d.format.countEntries(s)) > MaxTasks {
		d.problems.add(Position{File: inputs[0].Name}, errors.New(tooManyTasks))
	}
	d.checkFlags()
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

// chooseDocuments reads the variables, and returns the documents that `when` does not rule out.
// A document's `when` sees only the flags, the facts and the documents that have no `when`.
func (d *decoder) chooseDocuments(documents []*tree.Node) []*tree.Node {
	hasWhen := func(n *tree.Node) bool { return n.Get("when") != nil }
	unconditional := slices.DeleteFunc(slices.Clone(documents), hasWhen)
	d.readFlags()
	d.readLayers(unconditional, false)
	d.takeRoleFrom(unconditional)
	var chosen, matching, ruledOut []*tree.Node
	for _, n := range documents {
		switch {
		case !hasWhen(n):
			chosen = append(chosen, n)
		case d.holds(n.Get("when"), scope{}):
			chosen, matching = append(chosen, n), append(matching, n)
		default:
			ruledOut = append(ruledOut, n)
		}
	}
	d.readLayers(matching, false)
	d.readLayers(ruledOut, true)
	d.variables.typeFlags()
	for _, n := range documents {
		d.warnOfUnseen(n, matching)
	}
	d.takeRoleFrom(chosen)
	for _, n := range ruledOut {
		_, scratch := d.format.newDocument()
		d.decodeDormant(n, scratch, scope{field: &field{}, mayLackVariables: true})
		d.entries = 0
	}
	if len(chosen) == 0 && len(ruledOut) > 0 {
		d.warnings.at(ruledOut[0].Get("when"), "`when` rules out every nodectl document on this node")
	}
	return chosen
}

func (d *decoder) takeRoleFrom(documents []*tree.Node) {
	d.role = sync.OnceValue(func() string {
		var node Node
		// The role is the same for every item of a forEach.
		defer d.variables.withItem(nil)()
		d.decode(valuesOf(documents, "node"), reflect.ValueOf(&node).Elem(), scope{field: layoutOf(reflect.TypeFor[document]()).byKey["node"]})
		return cmp.Or(node.Role, defaultRole)
	})
}
