package report

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"
)

type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// Printer writes text for people. All that it prints passes through Line.
type Printer struct {
	out     *bufio.Writer
	colours bool
}

// NewPrinter returns a printer that must be flushed.
func NewPrinter(w io.Writer, colours bool) *Printer {
	return &Printer{out: bufio.NewWriterSize(w, 64<<10), colours: colours}
}

// Flush reports the first error of any write.
func (p *Printer) Flush() error { return p.out.Flush() }

func (p *Printer) write(c colour, text string) {
	text = Line(text)
	if p.colours && c != plain && text != "" {
		text = "\x1b[" + string(c) + "m" + text + "\x1b[0m"
	}
	// A bufio.Writer keeps its first error for Flush.
	_, _ = p.out.WriteString(text)
}

func (p *Printer) line(c colour, text string) {
	p.write(c, text)
	_ = p.out.WriteByte('\n')
}

func (p *Printer) block(c colour, indent, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		p.line(c, indent+line)
	}
}

// fact prints a labelled line, unless there is nothing to say.
func (p *Printer) fact(c colour, label, text string) {
	for line := range strings.Lines(text) {
		p.write(plain, fmt.Sprintf("%-14s", label))
		p.line(c, strings.TrimSuffix(line, "\n"))
		label = ""
	}
}

// Stamp prints a time in the local zone.
func Stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Short abbreviates a hash.
func Short(hash string) string { return hash[:min(len(hash), 12)] }
