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

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
)

func readsSpec(cmd *cobra.Command) bool {
	return slices.Contains([]string{"validate", "render", "plan", "apply", "reconcile", "rotate", "push"}, cmd.Name()) || cmd.Flags().Changed("specs")
}

func readVarsFiles(names []string) (files []env.VarsFile, err error) {
	for _, name := range names {
		if name == "" {
			return nil, errors.New("--vars is empty: give a path, or leave the flag out")
		}
		file := env.VarsFile{Path: "/dev/stdin"}
		if name != "-" {
			if file.Path, err = filepath.Abs(name); err != nil {
				return nil, err
			}
		}
		file.IsPipe = isStream(file.Path)
		if file.Data, err = spec.ReadFile(file.Path); err != nil {
			return nil, fmt.Errorf("--vars: %w", err)
		}
		files = append(files, file)
	}
	return files, nil
}

func (a *app) readTrust() error {
	for i, given := range a.trust {
		key, err := bundle.ReadPublicKey(given)
		if err != nil {
			return fmt.Errorf("--trust number %d: %w", i+1, err)
		}
		a.options.Trust = append(a.options.Trust, key)
	}
	return nil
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
