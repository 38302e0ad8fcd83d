package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"nodectl/internal/output/report"
)

// canAsk reports whether a person is there to see a question and answer it.
func (a *app) canAsk() bool {
	in, isInFile := a.stdin.(*os.File)
	out, isOutFile := a.stderr.(*os.File)
	return isInFile && isOutFile && term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(out.Fd()))
}

// ask shows a warning and asks whether to go on. Anything but a yes is a no, and so is a signal.
func (a *app) ask(ctx context.Context, warning string) bool {
	fmt.Fprintf(a.stderr, "%s\nGo on? [y/N] ", report.Line(warning))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-a.options.Abort:
	case <-ctx.Done():
	}
	return false
}
