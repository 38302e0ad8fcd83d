package jinja

import (
	"errors"
	"runtime"
	"strings"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

type template struct {
	location string
	body     []nodes.Node
	blocks   map[string]*block
	// named are the expressions that name other templates.
	named []nodes.Node
}

type parseKey struct {
	source, location string
	options
}

// parse parses a template once, however many entries use it.
func (r *renderer) parse(location, source string, firstLine int) *template {
	key := parseKey{source, location, r.options}
	if known := r.engine.parsed[key]; known != nil {
		return known
	}
	defer r.enter(location)()
	if r.at(1); len(source) > MaxSize || !utf8.ValidString(source) || strings.ContainsRune(source, 0) {
		panic(r.errorf("a template is UTF-8 text of at most 1 MiB"))
	}
	r.spend(len(source) * stepCost)
	t := &template{location: location, blocks: map[string]*block{}}
	t.body = (&statementParser{renderer: r, template: t}).parseAll(r.lex(source, firstLine))
	if r.engine.parsed == nil {
		r.engine.parsed = map[parseKey]*template{}
	}
	r.engine.parsed[key] = t
	return t
}

// enter makes errors name another template. The caller defers the result.
func (r *renderer) enter(location string) (leave func()) {
	file, line := r.file, r.line
	r.file = location
	return func() { r.file, r.line = file, line }
}

// statementParser gives gonja's parser the statements of this package.
type statementParser struct {
	*renderer
	template *template
	nesting  int
	// document reads the template, and args the inside of the present tag.
	document, args *parser.Parser
}

func (p *statementParser) parseAll(all []*tokens.Token) []nodes.Node {
	defer func() {
		// gonja reads past the end of some incomplete tags.
		recovered := recover()
		if _, crashed := recovered.(runtime.Error); crashed {
			panic(p.errorf("a tag here or further down is incomplete"))
		} else if recovered != nil {
			panic(recovered)
		}
	}()
	p.document = parser.NewParser(p.template.location, tokens.NewStream(all), config.New(), nil, p)
	parsed, err := p.document.Parse()
	p.check(err)
	return parsed.Nodes
}

func (p *statementParser) check(err error) {
	if err == nil {
		return
	}
	message := err.Error()
	if syntax, ok := errors.AsType[*parser.SyntaxError](err); ok {
		if message = syntax.Message; syntax.Line > 0 {
			p.at(syntax.Line)
		}
	}
	panic(p.errorf("syntax error: %s", strings.TrimSuffix(message, ".")))
}

// Get implements parser.ControlStructureGetter.
func (p *statementParser) Get(name string) (parser.ControlStructureParser, bool) {
	line := p.document.Current().Line
	return func(_, args *parser.Parser) (nodes.ControlStructure, error) {
		p.at(line)
		p.args = args
		parsed := p.statement(name)
		p.expectEnd()
		return parsed, nil
	}, true
}

func (p *statementParser) statement(name string) statement {
	switch name {
	case "if":
		return p.parseIf()
	case "for":
		return p.parseFor()
	case "set":
		return p.parseSet()
	case "macro":
		return p.parseMacro()
	case "block":
		return p.parseBlock()
	case "extends":
		if p.nesting > 0 {
			panic(p.errorf("extends is not supported inside another statement"))
		}
		return &extends{name: p.templateName()}
	case "include":
		return p.parseInclude()
	case "import", "from":
		return p.parseImport(name == "from")
	}
	if strings.HasPrefix(name, "end") || name == "else" || name == "elif" {
		panic(p.errorf("%.40s does not belong to the statement that is open here", name))
	}
	panic(p.errorf("the statement %.40q is not supported; there are if, for, set, macro, block, extends, include, import and raw", name))
}

func (p *statementParser) expression() nodes.Node {
	if p.args.End() {
		panic(p.errorf("syntax error: expected an expression"))
	}
	parsed, err := p.args.ParseExpression()
	p.check(err)
	return parsed
}

// operand reads a name with what follows it, such as ns.count or m(a, b=1).
func (p *statementParser) operand() nodes.Node {
	parsed, err := p.args.ParseVariableOrLiteral()
	p.check(err)
	return parsed
}

// several reads `a, b` as a tuple.
func (p *statementParser) several(one func() nodes.Node) nodes.Node {
	all := []nodes.Expression{one()}
	for p.args.Match(tokens.Comma) != nil {
		all = append(all, one())
	}
	if len(all) == 1 {
		return all[0]
	}
	return &nodes.Tuple{Val: all}
}

func (p *statementParser) name() string {
	token := p.args.Match(tokens.Name)
	if token == nil {
		panic(p.errorf("syntax error: expected a name"))
	}
	return token.Val
}

// accept takes the next word if it is this one.
func (p *statementParser) accept(word string) bool {
	next := p.args.Current()
	return next.Type != tokens.String && next.Val == word && p.args.Next() != nil
}

func (p *statementParser) expect(word string) {
	if !p.accept(word) {
		panic(p.errorf("syntax error: expected `%s`", word))
	}
}

func (p *statementParser) expectEnd() {
	if !p.args.End() {
		p.at(p.args.Current().Line)
		panic(p.errorf("%.40q is not expected or not supported here", p.args.Current().Val))
	}
}

// body reads up to one of some tags, and says which it was. That tag becomes the present one.
func (p *statementParser) body(ends ...string) (body []nodes.Node, end string) {
	p.expectEnd()
	if p.nesting++; p.nesting > maxDepth {
		panic(p.errorf("statements are nested more than %d deep, which is the limit", maxDepth))
	}
	start := p.line
	wrapper, args, err := p.document.WrapUntil(ends...)
	if err != nil && p.document.End() {
		p.at(start)
		panic(p.errorf("this statement has no %s", ends[len(ends)-1]))
	}
	p.check(err)
	p.nesting, p.args = p.nesting-1, args
	return wrapper.Nodes, wrapper.EndTag
}
