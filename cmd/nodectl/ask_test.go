package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// newTerminal returns the two ends of a pseudo-terminal: the person's and the program's.
func newTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	return keyboard, terminal
}

func TestATerminalIsAskedBeforeASourceIsLeftOut(t *testing.T) {
	for answer, want := range map[string]int{"y\n": exitOK, "YES\n": exitOK, "n\n": exitRefused, "\n": exitRefused} {
		root, specs := t.TempDir(), t.TempDir()
		common, web := filepath.Join(specs, "common.yaml"), filepath.Join(specs, "web.yaml")
		require.NoError(t, os.WriteFile(common, []byte("files: [{path: /a, content: a}]"), 0o600))
		require.NoError(t, os.WriteFile(web, []byte("files: [{path: /web, content: a}, {path: /b, content: b}, {path: /c, content: c}]"), 0o600))
		apply := []string{"apply", "--root", root, "-f", common}
		require.Equal(t, exitOK, run(t.Context(), append(apply, "-f", web), strings.NewReader(""), io.Discard, io.Discard))

		keyboard, terminal := newTerminal(t)
		_, err := keyboard.WriteString(answer)
		require.NoError(t, err)
		assert.Equal(t, want, run(t.Context(), apply, terminal, io.Discard, terminal), answer)
		require.NoError(t, terminal.Close())
		// Linux ends the read with EIO once the other end is closed.
		screen, _ := io.ReadAll(keyboard)
		assert.Regexp(t, `leaves out .*web\.yaml.*\s+Go on\?`, string(screen))
		_, err = os.Stat(filepath.Join(root, "web"))
		assert.Equal(t, want == exitOK, os.IsNotExist(err), answer)
	}
}
