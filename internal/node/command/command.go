// Package command runs the programs that a spec names.
package command

import (
	"cmp"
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

// Options say how a command is run. The zero value is the running user in /, with no input.
type Options struct {
	Timeout time.Duration
	// Env adds NAME=VALUE pairs to the environment.
	Env   []string
	Dir   string
	User  *syscall.Credential
	Input io.Reader
}

// Run runs an argument list, with no shell and no input. A failure is an
// *OutputError with the end of what was printed. Its text names only the
// program, since arguments and output may hold secrets.
func Run(ctx context.Context, timeout time.Duration, args []string) error {
	return Options{Timeout: timeout}.Run(ctx, args...)
}

// Output is Run for a system program whose standard output is the answer.
func Output(ctx context.Context, timeout time.Duration, args []string) (string, error) {
	return Options{Timeout: timeout}.Output(ctx, args...)
}

// Run is the function of that name, with options.
func (o Options) Run(ctx context.Context, args ...string) error {
	var printed tail
	return o.run(ctx, args, &printed, &printed)
}

// Output is the function of that name, with options.
func (o Options) Output(ctx context.Context, args ...string) (string, error) {
	var answer strings.Builder
	err := o.run(ctx, args, &answer, &tail{})
	return answer.String(), err
}

func (o Options) run(ctx context.Context, args []string, stdout io.Writer, stderr *tail) error {
	if len(args) == 0 {
		return errors.New("cannot run an empty command")
	}
	timeout := o.Timeout
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not finish within %s", timeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = o.Input, stdout, stderr, pipeGrace
	// The timer and an operator start in different folders, and must get the same result.
	cmd.Dir = cmp.Or(o.Dir, "/")
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "NOTIFY_SOCKET=") })
	mark := NewMark()
	cmd.Env = append(append(cmd.Env, o.Env...), mark.assignment())
	// A session of its own keeps the terminal's signals away, and holds the command's children,
	// also those that start a process group as timeout(1) does.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: o.User}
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
