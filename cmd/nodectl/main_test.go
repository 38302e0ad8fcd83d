package main

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"nodectl": main})
}

// TestScripts runs the transcripts in testdata. They run nodectl through `exits`, which adds
// --root $WORK/root, so that no script can reach this machine.
func TestScripts(t *testing.T) {
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"capture": capture, "exits": exits, "nowhere": nowhere, "snapshot": snapshot},
	})
}

func TestOnlyAPlanFailsForLostOutput(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	for command, want := range map[string]int{"plan": exitRefused, "apply": exitOK} {
		spec := strings.NewReader("files: [{path: /a, content: a}]")
		assert.Equal(t, want, run(t.Context(), []string{command, "--root", t.TempDir(), "-f", "-"}, spec, full, io.Discard), command)
	}
}

// exits CODE ARG... runs nodectl under the root, and wants that exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("nodectl", append([]string{"--root", ts.MkAbs("root")}, args[1:]...)...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// capture NAME PATTERN sets a variable to the pattern's group in the last command's output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("stdout does not match %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// nowhere TEXT [FILE...] wants the last command's output, and the files, not to hold a text.
func nowhere(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range append([]string{"stdout", "stderr"}, args[1:]...) {
		if bytes.Contains([]byte(ts.ReadFile(name)), []byte(args[0])) {
			ts.Fatalf("%s holds %s", name, args[0])
		}
	}
}

// snapshot DIR FILE writes the names, modes and bytes below a folder to a file.
func snapshot(ts *testscript.TestScript, _ bool, args []string) {
	var out bytes.Buffer
	ts.Check(filepath.Walk(ts.MkAbs(args[0]), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			data, _ := os.ReadFile(path)
			out.WriteString(path + " " + info.Mode().String() + " " + strconv.Quote(string(data)) + "\n")
		}
		return err
	}))
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), out.Bytes(), 0o600))
}
