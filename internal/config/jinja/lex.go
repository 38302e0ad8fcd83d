package jinja

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// lexer runs gonja's lexer, and corrects its tokens against the source.
type lexer struct {
	*renderer
	source    string
	firstLine int
}

// piece is a tag with the text before it. The last piece of a template has no tag.
type piece struct {
	// from and to bound the text in the source.
	from, to   int
	begin, end *tokens.Token
	inside     []*tokens.Token
}

func (p *piece) isStatement(name string) bool {
	return p.begin != nil && p.begin.Type == tokens.BlockBegin && len(p.inside) == 1 && p.inside[0].Val == name
}

// lex returns tokens for gonja's parser. White space is trimmed, and comments and raw tags are gone.
func (r *renderer) lex(source string, firstLine int) []*tokens.Token {
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	l := &lexer{renderer: r, source: source, firstLine: firstLine}
	var all []*tokens.Token
	previous := &piece{}
	for _, p := range l.pieces() {
		if text := l.trim(previous, p); text != "" {
			all = append(all, &tokens.Token{Type: tokens.Data, Val: text})
		}
		isRaw := p.isStatement("raw") || p.isStatement("endraw") && previous.isStatement("raw")
		if previous = p; p.begin == nil || p.begin.Type == tokens.CommentBegin || isRaw {
			continue
		}
		r.at(p.begin.Line)
		all = append(append(append(all, p.begin), r.regroup(p.inside, p.begin.Type == tokens.BlockBegin)...), p.end)
	}
	return all
}

func (l *lexer) pieces() []*piece {
	settings := config.New()
	settings.KeepTrailingNewline = true
	// gonja misses the end of a string such as '\\', so it is shown a copy without doubled backslashes.
	stream := tokens.LexAll(strings.ReplaceAll(l.source, `\\`, "__"), settings)
	all, read := []*piece{{}}, 0
	for ; !stream.End(); stream.Next() {
		token, p := stream.Current(), all[len(all)-1]
		token.Line += l.firstLine - 1
		switch token.Type {
		case tokens.Data:
		case tokens.VariableBegin, tokens.BlockBegin, tokens.CommentBegin:
			l.at(token.Line)
			p.begin, p.to, read = token, token.Pos, token.Pos+len(token.Val)
		case tokens.CommentEnd:
			p.end, all = token, append(all, &piece{from: token.Pos + len(token.Val)})
		case tokens.VariableEnd, tokens.BlockEnd:
			p.end, all = token, append(all, &piece{from: l.correct(token, read)})
		default:
			if read = l.correct(token, read); token.Val != "" || token.Type == tokens.String {
				p.inside = append(p.inside, token)
			}
		}
	}
	last := all[len(all)-1]
	if last.to = len(l.source); stream.IsError() || last.begin != nil {
		panic(l.errorf("a tag that starts here is malformed: look for a quote, a bracket or a tag that is not closed"))
	}
	return all
}

var plainToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(|[A-Za-z_]\w*|(0|[1-9][0-9_]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|0[xob][0-9a-fA-F]+|[-+*/%~:.,|<>=!(){}\[\]]+)$`)
})

// correct checks a token, since gonja skips characters that it does not know. It returns where the token ends.
func (l *lexer) correct(token *tokens.Token, previousEnd int) (end int) {
	start := len(l.source) - len(strings.TrimLeft(l.source[token.Pos:], "\n"))
	if token.Type == tokens.Name && token.Val == "" {
		return previousEnd
	}
	valid := strings.TrimSpace(l.source[previousEnd:start]) == ""
	if token.Type == tokens.String && valid && strings.ContainsAny(l.source[start:start+1], `"'`) {
		return l.readString(token, start)
	}
	token.Val = strings.TrimLeft(token.Val, "\n")
	if !valid || !plainToken().MatchString(token.Val) || !strings.HasPrefix(l.source[start:], token.Val) || token.Type == tokens.String {
		l.at(token.Line)
		panic(l.errorf("a tag holds a character or a number that Jinja does not allow there"))
	}
	return start + len(token.Val)
}

// readString decodes a string as Python does, where an unknown escape such as \d keeps its backslash.
func (l *lexer) readString(token *tokens.Token, start int) (end int) {
	var decoded strings.Builder
	quote, rest := l.source[start], l.source[start+1:]
	for len(rest) > 1 && rest[0] != quote {
		switch escape := rest[1]; {
		case rest[0] != '\\':
			decoded.WriteByte(rest[0])
			rest = rest[1:]
		case escape == '\n':
			rest = rest[2:]
		case escape == '"' || escape == '\'':
			decoded.WriteByte(escape)
			rest = rest[2:]
		case strings.IndexByte(`\abfnrtvxuU`, escape) >= 0:
			char, _, tail, err := strconv.UnquoteChar(rest, 0)
			if err != nil {
				panic(l.errorf("a string holds an invalid escape; write a backslash as \\\\"))
			}
			decoded.WriteRune(char)
			rest = tail
		case escape >= '0' && escape <= '7' || escape == 'N' || escape >= utf8.RuneSelf:
			panic(l.errorf(`an escape such as \1 stands for a control character; write \\1 for a group of a regular expression`))
		default:
			decoded.WriteString(rest[:2])
			rest = rest[2:]
		}
	}
	// gonja's parser decodes escapes once more.
	token.Val = strings.ReplaceAll(decoded.String(), `\`, `\x5c`)
	return min(len(l.source)-len(rest)+1, len(l.source))
}

// trim returns the text between two tags, without the white space that they take away.
func (l *lexer) trim(before, p *piece) string {
	text := l.source[p.from:p.to]
	if end := before.end; end != nil {
		isBlock := end.Type != tokens.VariableEnd && !before.isStatement("raw")
		if end.Val[0] == '-' {
			text = strings.TrimLeftFunc(text, isSpace)
		} else if isBlock && end.Val[0] != '+' && !l.options.keepBlockNewlines {
			text = strings.TrimPrefix(text, "\n")
		}
	}
	switch begin := p.begin; {
	case begin == nil || strings.HasSuffix(begin.Val, "+"):
	case strings.HasSuffix(begin.Val, "-"):
		return strings.TrimRightFunc(text, isSpace)
	case l.options.stripBlockIndents && slices.Contains([]tokens.Type{tokens.BlockBegin, tokens.CommentBegin}, begin.Type):
		lineStart, textStart := strings.LastIndexByte(text, '\n')+1, p.to-len(text)
		startsLine := lineStart > 0 || textStart == 0 || l.source[textStart-1] == '\n'
		if startsLine && strings.TrimFunc(text[lineStart:], isSpace) == "" {
			return text[:lineStart]
		}
	}
	return text
}
