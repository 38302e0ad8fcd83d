// Package command runs the programs that a spec names.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// DefaultTimeout is the deadline of a command that is given none.
const DefaultTimeout = 5 * time.Minute

// pipeGrace is how long a process that the command left behind may hold its output open.
const pipeGrace = 500 * time.Millisecond

// Run runs an argument list, with no shell and no input. A failure is a
// *OutputError with the end of what was printed. Its text names only the
// program, since arguments and output may hold secrets.
func Run(ctx context.Context, timeout time.Duration, args []string) error {
	var printed tail
	return run(ctx, timeout, args, &printed, &printed)
}

// Output is Run for a system program whose standard output is the answer.
func Output(ctx context.Context, timeout time.Duration, args []string) (string, error) {
	var answer strings.Builder
	err := run(ctx, timeout, args, &answer, &tail{})
	return answer.String(), err
}

func run(ctx context.Context, timeout time.Duration, args []string, stdout io.Writer, stderr *tail) error {
	if len(args) == 0 {
		return errors.New("cannot run an empty command")
	}
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not finish within %s", timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdout, stderr, pipeGrace
	// The timer and an operator start in different folders, and must get the same result.
	cmd.Dir = "/"
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "NOTIFY_SOCKET=") })
	// In a group of its own, it is out of reach of the terminal's signals, and its children die with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
			return err
		}
		return os.ErrProcessDone
	}
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	return &OutputError{Err: explain(ctx, args[0], err), Output: stderr.String()}
}

func explain(ctx context.Context, program string, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return fmt.Errorf("%s was stopped: %w", program, cause)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return fmt.Errorf("%s failed: %w", program, err)
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	} else if start, ok := errors.AsType[*fs.PathError](err); ok {
		err = start.Err
	}
	return fmt.Errorf("cannot run %s: %w", program, err)
}
