//go:build crashpoints

package main

import (
	"context"
	"encoding/gob"
	"os"
	"strings"
)

// With NODECTL_BATCH set, the test build runs one command line after another in one process. Starting
// a process costs more than most commands do, and the model test runs hundreds of thousands.
func init() { //nolint:gochecknoinits // The released main must know nothing of this.
	if os.Getenv("NODECTL_BATCH") != "" {
		go serveBatch()
		select {}
	}
}

// serveBatch reads each command's arguments from standard input, and writes how it ended to standard output.
func serveBatch() {
	requests, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var args []string
		if requests.Decode(&args) != nil {
			os.Exit(0)
		}
		var stdout, stderr strings.Builder
		exit := run(context.Background(), args, strings.NewReader(""), &stdout, &stderr)
		answer := struct {
			Exit           int
			Stdout, Stderr string
		}{exit, stdout.String(), stderr.String()}
		if answers.Encode(answer) != nil {
			os.Exit(1)
		}
	}
}
