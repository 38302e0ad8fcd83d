// Package jinja renders Jinja templates as Ansible's template module does.
//
// A template gives Ansible's bytes or an error with its line. So whatever this package
// does not know to be exact, it refuses. The gonja library lexes and parses. Evaluation is
// done here, since gonja's follows Go where Jinja follows Python, and has no bounds.
package jinja

import (
	"fmt"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// The bounds count work rather than time, so that every machine gives the same answer.
// A byte that is made costs one unit, and a step of evaluation costs stepCost.
const (
	// MaxSize bounds the text of one template.
	MaxSize = 1 << 20

	stepCost       = 32
	templateBudget = 96 << 20
	specBudget     = 1 << 30
	maxValueSize   = 16 << 20
	maxDepth       = 100
)

// Variables are what a template may read.
type Variables interface {
	// Lookup returns nil if there is no such variable.
	Lookup(name string) (*tree.Node, error)
	// HasGroup reports whether the names of some variables start with name and a dot, as those of the facts do.
	HasGroup(name string) bool
}

// Engine renders the templates of one spec.
type Engine struct {
	// Read returns a template's text. One that is not there is fs.ErrNotExist.
	Read func(location string) ([]byte, error)

	parsed map[parseKey]*template
	spent  int
}

// Error is a problem at a line of a template.
type Error struct {
	Template string
	Line     int
	// Message quotes no value.
	Message string
	// Remark is text that the template gave for the error. It may hold values.
	Remark string

	undefined bool
}

func (e *Error) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s: %s", e.Template, e.Line, e.Message, e.Remark), ": ")
}

// Render renders the template at a location. The templates that it names are looked for in folders, in order.
func (e *Engine) Render(location string, folders []string, variables Variables) (result string, err error) {
	source, err := e.Read(location)
	if err != nil {
		return "", err
	}
	r := &renderer{engine: e, folders: folders, variables: variables, known: map[string]value{}, file: location, line: 1}
	defer func() { e.spent += r.spent }()
	if failure := catch(func() { result = r.renderFile(location, string(source)) }); failure != nil {
		return "", failure
	}
	return result, nil
}

// renderer is the state of one Render. Its methods fail by panicking with an *Error.
type renderer struct {
	engine    *Engine
	folders   []string
	variables Variables
	options   options
	// known holds the variables that have been read.
	known map[string]value

	// file and line are where evaluation has got to.
	file string
	line int
	// inVariable is set while the Jinja in a variable's value is rendered. Errors then keep the line that read it.
	inVariable bool

	depth, nesting, spent int
}

func catch(do func()) (failure *Error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			var ours bool
			if failure, ours = recovered.(*Error); !ours {
				panic(recovered)
			}
		}
	}()
	do()
	return nil
}

// errorf returns an error at the present line, to panic with.
func (r *renderer) errorf(format string, args ...any) *Error {
	return &Error{Template: r.file, Line: r.line, Message: fmt.Sprintf(format, args...)}
}

func (r *renderer) at(line int) {
	if !r.inVariable {
		r.line = line
	}
}

func (r *renderer) spend(units int) {
	switch r.spent += units; {
	case r.spent > templateBudget:
		panic(r.errorf("the template does more work than the limit allows, which is about 3 million steps or 96 MiB of text"))
	case r.engine.spent+r.spent > specBudget:
		panic(r.errorf("the spec's templates together do more work than the limit allows, which is about 30 million steps"))
	}
}

// reserve pays for count pieces of a size before they are made.
func (r *renderer) reserve(count, size int) {
	if count > 0 && size > maxValueSize/count {
		panic(r.errorf("a value grows larger than 16 MiB, which is the limit"))
	}
	r.spend(max(count*size, 0))
}

// descend counts a level of macros, includes or variables. The caller defers the result.
func (r *renderer) descend() (ascend func()) {
	if r.depth++; r.depth > maxDepth {
		panic(r.errorf("macros, templates or variables call each other more than %d deep; one of them probably calls itself", maxDepth))
	}
	return func() { r.depth-- }
}

func (r *renderer) renderFile(location, source string) string {
	body, firstLine := r.readHeader(source)
	out := &strings.Builder{}
	r.runTemplate(r.parse(location, body, firstLine), newFrame(nil), out)
	return restoreFinalNewlines(source, out.String())
}

// restoreFinalNewlines makes a result end in at least as many line breaks as its source, as Ansible does.
func restoreFinalNewlines(source, result string) string {
	count := func(s string) int { return len(s) - len(strings.TrimRight(s, "\n")) }
	return result + strings.Repeat("\n", max(count(source)-count(result), 0))
}

// options are the settings of Jinja that a template's first line may change.
type options struct{ keepBlockNewlines, stripBlockIndents bool }

// readHeader takes in a first line such as `#jinja2: lstrip_blocks: True`.
func (r *renderer) readHeader(source string) (body string, firstLine int) {
	settings, found := strings.CutPrefix(source, "#jinja2:")
	if !found {
		return source, 1
	}
	settings, body, _ = strings.Cut(settings, "\n")
	for setting := range strings.SplitSeq(settings, ",") {
		name, written, _ := strings.Cut(setting, ":")
		written = strings.TrimSpace(written)
		// Python takes any text for true, even "false".
		on := written == "True" || len(written) > 2 && strings.ContainsAny(written[:1], `"'`)
		switch name = strings.TrimSpace(name); {
		case !on && written != "False":
			panic(r.errorf("#jinja2: expected settings such as `lstrip_blocks: True`"))
		case name == "trim_blocks":
			r.options.keepBlockNewlines = !on
		case name == "lstrip_blocks":
			r.options.stripBlockIndents = on
		default:
			panic(r.errorf("#jinja2: only trim_blocks and lstrip_blocks are supported"))
		}
	}
	return body, 2
}
