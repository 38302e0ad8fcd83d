package textedit

import (
	"cmp"
	"regexp"

	"github.com/pelletier/go-toml/v2/unstable"
)

// matchBlock starts a part of sshd_config that holds only for some users, and lasts to the end of the file.
var matchBlock = regexp.MustCompile(`^Match\s+(?i:User|Group|Host|Address|LocalAddress|LocalPort)\s`)

// Caveats says how setting a part will differ from what its author is likely to expect.
func Caveats(text string, s Selector, h Hints) []string {
	if s.Format == TOML && hasTOMLComment(text) {
		return []string{"its comments are dropped, since a TOML file is written anew; `line` or `block` would keep them"}
	}
	if now, _ := Get(text, s, h); now != "" || s.Format != Line && s.Format != Block {
		return nil
	}
	l, anchor := linesOf(text), cmp.Or(h.Before, h.After)
	switch fits, _ := l.matching(anchor); {
	case anchor != "" && len(fits) == 0 && text != "":
		return []string{"no line fits `" + anchor + "`, so " + s.String() + " goes to the end"}
	case anchor == "" && s.Format == Line && len(l.where(matchBlock.MatchString)) > 0:
		return []string{"the line goes to the end, inside a Match block; `insertBefore: \"^Match \"` makes it hold for all"}
	}
	return nil
}

func hasTOMLComment(text string) bool {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		// A comment at the end of a line follows that line's expression.
		if expression := parser.Expression(); expression.Kind == unstable.Comment || expression.Next() != nil {
			return true
		}
	}
	return false
}
