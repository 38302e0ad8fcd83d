package spec

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"nodectl/internal/node/textedit"
)

// Edit is a line, a block or some keys in a file whose rest is others'.
type Edit struct {
	Name string `yaml:"name" spec:"required,expand,line,id" doc:"The name in the task's ID, and in a block's markers."`
	Path string `yaml:"path" spec:"required,path" alias:"dest,file" doc:"The file."`
	// State is empty for present.
	State string `yaml:"state" spec:"expand" enum:"present,absent" alias:"ensure" doc:"Default present."`

	Line  *string `yaml:"line" spec:"expandable" doc:"A line that the file must have."`
	Match string  `yaml:"match" spec:"line,notEmpty" alias:"regexp,regex,pattern" doc:"A regular expression for the line to replace. It may fit one line at most, unless the state is absent."`

	Block   *string `yaml:"block" spec:"expandable" alias:"content" doc:"Lines that the file must have, between two markers."`
	Comment string  `yaml:"comment" spec:"line,notEmpty" alias:"marker" doc:"What a block's markers start with. Default #."`

	InsertBefore string `yaml:"insertBefore" spec:"line,notEmpty" doc:"A regular expression: a new line or block goes before the first line that it fits."`
	InsertAfter  string `yaml:"insertAfter" spec:"line,notEmpty" doc:"The same, for after the last such line. With neither, it goes to the end."`

	Format string `yaml:"format" enum:"json,toml,ini" doc:"The file's format, for merge. Default its extension."`
	Merge  Object `yaml:"merge" spec:"expandable" doc:"Keys to set. Maps merge, null removes a key, and other values replace."`

	// Expand is unset once read.
	Expand   bool    `yaml:"expand" doc:"Replace ${name} in line, block and merge."`
	Create   bool    `yaml:"create" doc:"Create the file if it is missing."`
	Secret   *bool   `yaml:"secret" alias:"sensitive" doc:"Never show the text. Unless set, true in files that are not world-readable."`
	Validate Command `yaml:"validate" doc:"A command that must accept the edited file, given as {}."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (e *Edit) holdsSecret() bool { return e.Secret != nil && *e.Secret }

func (e *Edit) Check() error {
	c := e.begin()
	if e.Expand = false; e.State == "present" {
		e.State = ""
	}
	switch given := c.given("line", "block", "merge"); {
	case len(given) > 1:
		c.refuse(true, given[1], strings.Join(given, " and ")+" are given together; make an edit of each")
	case len(given) == 0 && e.State == "":
		c.refuse(true, "", "an edit needs line, block or merge")
	case c.at.Has("merge"):
		e.checkMerge(&c)
	case e.Line != nil || e.Match != "" && e.Block == nil:
		e.checkLine(&c)
	default:
		c.forbid("is for a line", "match")
		c.forbid("needs merge", "format")
		c.refuse(e.Block != nil && strings.Contains(*e.Block, " END nodectl "+e.Name), "block", "block: it holds its own marker; leave the markers out")
		c.refuse(e.Block != nil && strings.ContainsRune(*e.Block, 0), "block", "block: cannot hold a NUL byte")
	}
	c.refuse(e.InsertBefore != "" && e.InsertAfter != "", "insertAfter", "insertBefore and insertAfter are given together; keep one")
	for _, pattern := range [][2]string{{"match", e.Match}, {"insertBefore", e.InsertBefore}, {"insertAfter", e.InsertAfter}} {
		if _, err := regexp.Compile(pattern[1]); err != nil {
			c.refuse(true, pattern[0], pattern[0]+": "+strings.TrimPrefix(err.Error(), "error parsing regexp: ")+"; the syntax is RE2, which has no lookahead")
		}
	}
	if e.State == "absent" {
		c.forbid("makes no sense with `state: absent`", "create", "insertBefore", "insertAfter")
	}
	return c.err()
}

func (e *Edit) checkLine(c *checklist) {
	c.forbid("is for a block", "comment")
	c.forbid("needs merge", "format")
	if e.Line != nil {
		*e.Line = strings.TrimSuffix(*e.Line, "\n")
		c.refuse(strings.ContainsAny(*e.Line, "\r\n\x00"), "line", "line: must be one line; use block for several")
		c.refuse(*e.Line == "", "line", "line: is empty; use `state: absent` with match to remove a line")
	}
}

func (e *Edit) checkMerge(c *checklist) {
	c.forbid("makes no sense with merge", "match", "comment", "insertBefore", "insertAfter")
	if extension := strings.TrimPrefix(path.Ext(e.Path), "."); e.Format == "" && slices.Contains([]string{"json", "toml", "ini"}, extension) {
		e.Format = extension
	}
	c.refuse(e.Format == "", "merge", "merge needs `format: json`, toml or ini")
	if e.Format != "" && e.Merge != "" {
		if _, err := textedit.Settings(textedit.Format(e.Format), string(e.Merge)); err != nil {
			c.refuse(true, "merge", "merge: "+err.Error())
		}
	}
}

func (e *Edit) Warn() error { return warnOfValidate(e.At, e.Path, e.Validate) }
