package jinja

import (
	"slices"

	"github.com/nikolalohinski/gonja/v2/tokens"
)

// gonja's grammar differs from Jinja's. It reads `a in b | list` as `(a in b) | list`, and knows
// `a if b else c` only as a whole tag. This file respells such tokens as ones that bind in the right way:
//
//	in, not in       become comparisons
//	if, else         become `or`, and the evaluator takes the chain apart
//	is, is not       become filters, with these prefixes to their names
//	(a), (a,)        become calls of these names, so that the tree keeps its brackets
const (
	testPrefix    = "is "
	negatedPrefix = "is not "
	bracketsName  = "("
	tupleName     = "(,"
)

// maxTokens bounds a tag, and with it the depth of an expression.
const maxTokens = 5000

type regrouper struct {
	*renderer
	in, out []*tokens.Token
	// statement is the tag's name, or empty in {{ }}.
	statement string
	// open has an entry for each open bracket: the name that was put before it, or nil.
	open []*tokens.Token
}

func (r *renderer) regroup(in []*tokens.Token, isStatement bool) []*tokens.Token {
	if len(in) == 0 || len(in) > maxTokens {
		panic(r.errorf("a tag is empty, or has more than %d words", maxTokens))
	}
	g := &regrouper{renderer: r, in: in}
	var name []*tokens.Token
	if isStatement {
		name, g.statement, g.in = in[:1:1], in[0].Val, in[1:]
	}
	for len(g.in) > 0 {
		g.step(g.take())
	}
	if len(g.open) > 0 {
		panic(r.errorf("a bracket is not closed"))
	}
	return append(name, g.out...)
}

func (g *regrouper) take() *tokens.Token {
	if len(g.in) == 0 {
		panic(g.errorf("the tag ends too early"))
	}
	next := g.in[0]
	g.in = g.in[1:]
	return next
}

// skip takes the next tokens if they are these words.
func (g *regrouper) skip(words ...string) bool {
	is := func(token *tokens.Token, word string) bool { return token.Type != tokens.String && token.Val == word }
	if len(g.in) < len(words) || !slices.EqualFunc(g.in[:len(words)], words, is) {
		return false
	}
	g.in = g.in[len(words):]
	return true
}

func (g *regrouper) emit(kind tokens.Type, text string, at *tokens.Token) *tokens.Token {
	token := &tokens.Token{Type: kind, Val: text, Line: at.Line, Pos: at.Pos}
	g.out = append(g.out, token)
	return token
}

func (g *regrouper) nextIs(kinds ...tokens.Type) bool {
	return len(g.in) > 0 && slices.Contains(kinds, g.in[0].Type)
}

func (g *regrouper) lastIs(kinds ...tokens.Type) bool {
	return len(g.out) > 0 && slices.Contains(kinds, g.out[len(g.out)-1].Type)
}

func (g *regrouper) step(token *tokens.Token) {
	switch token.Type {
	case tokens.Name, tokens.In, tokens.Is, tokens.And, tokens.Or, tokens.Not:
		g.word(token)
		return
	case tokens.String, tokens.Integer, tokens.Float:
		g.checkSeparated()
	case tokens.Pipe:
		g.skip("ansible", ".", "builtin", ".")
	case tokens.LeftParenthesis, tokens.LeftBracket, tokens.LeftBrace:
		var name *tokens.Token
		if token.Type == tokens.LeftParenthesis && !g.lastIs(tokens.Name, tokens.RightParenthesis, tokens.RightBracket) || g.followsCondition(token) {
			name = g.emit(tokens.Name, bracketsName, token)
		}
		if g.open = append(g.open, name); len(g.open) > maxDepth {
			panic(g.errorf("brackets are nested more than %d deep, which is the limit", maxDepth))
		}
	case tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace:
		if len(g.open) == 0 {
			panic(g.errorf("a bracket is closed that was not opened"))
		}
		g.open = g.open[:len(g.open)-1]
	case tokens.Comma:
		if g.lastIs(tokens.LeftParenthesis, tokens.Comma) {
			panic(g.errorf("a comma has nothing before it"))
		}
		if len(g.open) > 0 && g.nextIs(tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace) {
			if name := g.open[len(g.open)-1]; name != nil {
				name.Val = tupleName
			}
			return
		}
	}
	g.out = append(g.out, token)
}

// followsCondition recognises the bracket in `for a in b if (c)`, which calls nothing.
func (g *regrouper) followsCondition(token *tokens.Token) bool {
	return token.Type == tokens.LeftParenthesis && g.lastIs(tokens.Name) && g.out[len(g.out)-1].Val == "if"
}

// checkSeparated refuses `f(a b)`, which gonja reads as two arguments.
func (g *regrouper) checkSeparated() {
	if len(g.open) > 0 && g.lastIs(tokens.Name, tokens.String, tokens.Integer, tokens.Float, tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace) {
		panic(g.errorf("two values follow each other; put a comma or an operator between them"))
	}
}

func (g *regrouper) word(token *tokens.Token) {
	// In these statements an `if` outside brackets is not a part of the expression.
	endsExpression := len(g.open) == 0 && slices.Contains([]string{"for", "if", "elif"}, g.statement)
	switch word := token.Val; {
	case g.lastIs(tokens.Dot):
		g.emit(tokens.Name, word, token)
	case word == "is":
		g.test(token)
	case word == "not" && g.skip("in"):
		g.emit(tokens.Equals, "not in", token)
	case word == "in":
		g.emit(tokens.Equals, word, token)
	case word == "not":
		g.emit(tokens.Not, word, token)
	case word == "and":
		g.emit(tokens.And, word, token)
	case word == "or", (word == "if" || word == "else") && !endsExpression:
		g.emit(tokens.Or, word, token)
	case word == "none":
		g.checkSeparated()
		g.emit(tokens.Name, "None", token)
	case word == "nil":
		panic(g.errorf("nil is not supported; write none"))
	default:
		g.checkSeparated()
		g.emit(tokens.Name, word, token)
	}
}

// test respells `is NAME`, and puts brackets around an argument that has none.
func (g *regrouper) test(is *tokens.Token) {
	prefix := testPrefix
	if g.skip("not") {
		prefix = negatedPrefix
	}
	g.skip("ansible", ".", "builtin", ".")
	g.emit(tokens.Pipe, "|", is)
	g.emit(tokens.Name, prefix+g.take().Val, is)
	switch {
	case !g.nextIs(tokens.Name, tokens.String, tokens.Integer, tokens.Float, tokens.Is, tokens.In, tokens.Not):
		return
	case g.in[0].Type == tokens.String:
	case slices.Contains([]string{"else", "and", "or"}, g.in[0].Val):
		return
	case slices.Contains([]string{"if", "in", "is", "not"}, g.in[0].Val):
		panic(g.errorf("Jinja takes the `%s` after a test for its argument; put the test in brackets", g.in[0].Val))
	}
	g.emit(tokens.LeftParenthesis, "(", is)
	g.step(g.take())
	g.emit(tokens.RightParenthesis, ")", is)
	if g.nextIs(tokens.Dot, tokens.LeftBracket, tokens.LeftParenthesis) {
		panic(g.errorf("put the argument of a test in brackets"))
	}
}
