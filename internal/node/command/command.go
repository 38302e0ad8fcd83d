// Package command runs the programs that a spec names.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// Run runs an argument list, with no shell and no input. A failure is an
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
	mark := NewMark()
	cmd.Env = append(cmd.Env, mark.assignment())
	// A session of its own keeps the terminal's signals away, and holds the command's children,
	// also those that start a process group as timeout(1) does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error {
		if killSession(cmd.Process.Pid) {
			return nil
		}
		return cmd.Process.Kill()
	}
	record := createRecord(ctx, mark)
	defer record.remove()
	err := cmd.Start()
	if err == nil {
		record.setLeader(cmd.Process.Pid)
		err = cmd.Wait()
	}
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
