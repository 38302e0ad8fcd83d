package jinja

import "github.com/nikolalohinski/gonja/v2/nodes"

// Names checks a template's syntax, and lists the templates that it includes, imports or extends.
// The list is not complete if it works a name out.
func Names(location, source string) (names []string, isComplete bool, err error) {
	r := &renderer{engine: &Engine{}, file: location, line: 1}
	var t *template
	if failure := catch(func() {
		body, firstLine := r.readHeader(source)
		t = r.parse(location, body, firstLine)
	}); failure != nil {
		return nil, false, failure
	}
	for _, n := range t.named {
		if literal, ok := n.(*nodes.String); ok {
			names = append(names, literal.Val)
		}
	}
	return names, len(names) == len(t.named), nil
}

// templateName reads the expression that names another template.
func (p *statementParser) templateName() nodes.Node {
	name := p.expression()
	p.template.named = append(p.template.named, name)
	return name
}
