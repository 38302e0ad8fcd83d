package jinja

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/nodes"
)

// This file has the statements that join templates: block, extends, include and import.

type page struct {
	top *frame
	// blocks lists each block's versions, from that of the last child to that of the first parent.
	blocks map[string][]*block
	// parent is set by extends, until the child has ended.
	parent *template
}

func (r *renderer) runTemplate(t *template, top *frame, out *strings.Builder) {
	top.page = &page{top: top, blocks: map[string][]*block{}}
	r.runWithParents(t, top.page, out)
}

func (r *renderer) runWithParents(t *template, p *page, out *strings.Builder) {
	defer r.descend()()
	defer r.enter(t.location)()
	r.spend(len(t.blocks) * stepCost)
	for name, b := range t.blocks {
		p.blocks[name] = append(p.blocks[name], b)
	}
	for i, n := range t.body {
		if p.parent == nil || r.runsInChild(n) {
			r.run(t.body[i:i+1], p.top, out)
		}
	}
	if parent := p.parent; parent != nil {
		p.parent = nil
		r.runWithParents(parent, p, out)
	}
}

// runsInChild says whether a part of a template still runs after its extends.
func (r *renderer) runsInChild(n nodes.Node) bool {
	tag, ok := n.(*nodes.ControlStructureBlock)
	if !ok || tag.Name == "block" {
		return false
	}
	if r.at(tag.Location.Line); !slices.Contains([]string{"set", "macro", "import", "from"}, tag.Name) {
		panic(r.errorf("after extends, %s is supported only inside a block", tag.Name))
	}
	return true
}

// load reads a template that another one names. It returns nil if there is none and that is allowed.
func (r *renderer) load(named value, mayBeMissing bool) *template {
	name := strings.TrimLeft(r.textOf(named), "/")
	if r.inVariable || slices.Contains(strings.Split(name, "/"), "..") {
		panic(r.errorf("a template can name only those in its own folder or below, and a variable can name none"))
	}
	for _, folder := range r.folders {
		r.spend(1000 * stepCost)
		location := strings.TrimSuffix(folder, "/") + "/" + name
		source, err := r.engine.Read(location)
		if err == nil {
			r.spend(len(source))
			return r.parse(location, string(source), 1)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failure := r.errorf("cannot read the template that is named here")
			failure.Remark = err.Error()
			panic(failure)
		}
	}
	if !mayBeMissing {
		failure := r.errorf("the template that is named here is in none of %s", strings.Join(r.folders, ", "))
		failure.Remark = name
		panic(failure)
	}
	return nil
}

type extends struct {
	node
	name nodes.Node
}

func (s *extends) run(r *renderer, f *frame, _ *strings.Builder) {
	f.page.parent = r.load(r.evaluate(s.name, f), false)
}

type block struct {
	node
	name, location string
	scoped         bool
	body           []nodes.Node
}

func (p *statementParser) parseBlock() statement {
	b := &block{name: p.name(), location: p.template.location}
	b.scoped = p.accept("scoped")
	if p.template.blocks[b.name] != nil {
		panic(p.errorf("the block %s is defined twice", b.name))
	}
	p.template.blocks[b.name] = b
	b.body, _ = p.body("endblock")
	p.accept(b.name)
	return b
}

func (b *block) run(r *renderer, f *frame, out *strings.Builder) {
	if !b.scoped {
		f = f.page.top
	}
	r.write(out, string(r.renderBlock(f.page.blocks[b.name], f)))
}

func (r *renderer) renderBlock(versions []*block, around *frame) text {
	if len(versions) == 0 {
		panic(r.errorf("no parent has this block"))
	}
	defer r.descend()()
	defer r.enter(versions[0].location)()
	inner := newFrame(around)
	inner.names["super"] = function(func(c *call) value {
		c.bind()
		return r.renderBlock(versions[1:], around)
	})
	return r.capture(versions[0].body, inner)
}

type include struct {
	node
	name                      nodes.Node
	mayBeMissing, withContext bool
}

func (p *statementParser) parseInclude() statement {
	s := &include{name: p.templateName()}
	if s.mayBeMissing = p.accept("ignore"); s.mayBeMissing {
		p.expect("missing")
	}
	s.withContext = p.context(true)
	return s
}

// context reads `with context` or `without context`.
func (p *statementParser) context(byDefault bool) bool {
	with := p.accept("with")
	if !with && !p.accept("without") {
		return byDefault
	}
	p.expect("context")
	return with
}

func (s *include) run(r *renderer, f *frame, out *strings.Builder) {
	if t := r.load(r.evaluate(s.name, f), s.mayBeMissing); t != nil {
		r.runTemplate(t, frameForOther(f, s.withContext), out)
	}
}

// frameForOther returns the top frame of an included or imported template.
func frameForOther(f *frame, withContext bool) *frame {
	if !withContext {
		return &frame{names: map[string]value{}, isolated: true}
	}
	// The other template sees the names as they are now, whatever is set later.
	seen := &frame{names: map[string]value{}, isolated: f.isolated}
	var copyFrom func(*frame)
	copyFrom = func(from *frame) {
		if from != nil {
			copyFrom(from.parent)
			maps.Copy(seen.names, from.names)
		}
	}
	copyFrom(f)
	if seen.names["loop"] != nil {
		// Jinja passes it on only if the loop's own body uses it too.
		seen.names["loop"] = unsupported("loop in an included template")
	}
	return newFrame(seen)
}

type importStatement struct {
	node
	name nodes.Node
	// module is the name in `import ... as module`, and members are those in `from ... import`.
	module      string
	members     []importedName
	withContext bool
}

type importedName struct{ there, here string }

func (p *statementParser) parseImport(isFrom bool) statement {
	s := &importStatement{name: p.templateName()}
	if isFrom {
		p.expect("import")
		for more := true; more; more = p.accept(",") {
			member := importedName{there: p.name()}
			if member.here = member.there; p.accept("as") {
				member.here = p.name()
			}
			s.members = append(s.members, member)
		}
	} else {
		p.expect("as")
		s.module = p.name()
	}
	s.withContext = p.context(false)
	return s
}

func (s *importStatement) run(r *renderer, f *frame, _ *strings.Builder) {
	top := frameForOther(f, s.withContext)
	r.runTemplate(r.load(r.evaluate(s.name, f), false), top, &strings.Builder{})
	module := &namespace{names: maps.Clone(top.names)}
	maps.DeleteFunc(module.names, func(name string, _ value) bool { return name[0] == '_' })
	if s.module != "" {
		f.names[s.module] = module
	}
	for _, member := range s.members {
		f.names[member.here] = module.attribute(member.there)
	}
}
