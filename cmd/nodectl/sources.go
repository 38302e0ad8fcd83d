package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/config/spec"
)

func readsSpec(cmd *cobra.Command) bool {
	return slices.Contains([]string{"validate", "render", "plan", "apply", "reconcile", "rotate"}, cmd.Name())
}

// readStream reads the source that can be read only once, and calls it "-". Its
// text is then stored with the run: the timer would find a pipe gone, or wait on it for ever.
func (a *app) readStream(cmd *cobra.Command) error {
	o, taken := &a.options, ""
	if slices.Contains(o.Sources, "-") {
		taken = "-"
	}
	for i, source := range o.Sources {
		switch {
		case source == "":
			// An unset shell variable must not make a spec of the current folder.
			return errors.New("-f is empty: give a path, or leave the flag out")
		case source == "-" || !isStream(source):
		case taken == "":
			taken, o.Sources[i] = source, "-"
		case cmd.Annotations[changesNode] != "":
			return fmt.Errorf("only one source can be a pipe, since the timer reads the others again: save %s to a file", source)
		}
	}
	if taken == "" {
		return nil
	}
	stream, name := a.stdin, "standard input"
	if taken != "-" {
		file, err := os.Open(taken)
		if err != nil {
			return fmt.Errorf("cannot read the spec: %w", err)
		}
		defer file.Close()
		stream, name = file, taken
	}
	var err error
	if o.Stdin, err = io.ReadAll(io.LimitReader(stream, spec.MaxSize+1)); err != nil {
		return fmt.Errorf("cannot read the spec from %s: %w", name, err)
	}
	return nil
}

// isStream is true of a pipe, and of a name that means something else to the next process.
func isStream(source string) bool {
	name := filepath.Clean(source)
	if name == "/dev/stdin" || strings.HasPrefix(name, "/dev/fd/") || strings.HasPrefix(name, "/proc/self/fd/") {
		return true
	}
	info, err := os.Stat(source)
	return err == nil && info.Mode()&fs.ModeNamedPipe != 0
}
