package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// JobTimeout bounds a job whose context has no deadline. By default systemd
// allows 90 seconds to stop a unit and as many to start it.
const JobTimeout = 5 * time.Minute

const pollEvery = 100 * time.Millisecond

type enqueue func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

// Start starts a unit, whatever its start limit says, and waits for the job.
// The unit may still die just after its job is done.
func (m *Manager) Start(ctx context.Context, unit string) error {
	return m.launch(ctx, "start", unit, (*dbus.Conn).StartUnitContext)
}

// Restart is Start, after stopping the unit if it is up.
func (m *Manager) Restart(ctx context.Context, unit string) error {
	return m.launch(ctx, "restart", unit, (*dbus.Conn).RestartUnitContext)
}

// Reload has a unit read its configuration again. One that has no way to is restarted.
func (m *Manager) Reload(ctx context.Context, unit string) error {
	return m.launch(ctx, "reload", unit, (*dbus.Conn).ReloadOrRestartUnitContext)
}

// Stop stops a unit and waits for the job. One that does not exist counts as stopped.
func (m *Manager) Stop(ctx context.Context, unit string) error {
	if err := m.run(ctx, unit, (*dbus.Conn).StopUnitContext); err != nil && !isNotLoaded(err) {
		return fmt.Errorf("cannot stop %s: %w", unit, err)
	}
	return nil
}

// ResetFailed clears a unit's failed state and its count towards the start limit.
func (m *Manager) ResetFailed(ctx context.Context, unit string) error {
	_, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (struct{}, error) {
		return struct{}{}, conn.ResetFailedUnitContext(ctx, unit)
	})
	if err != nil && !isNotLoaded(err) {
		return fmt.Errorf("cannot clear the failed state of %s: %w", unit, err)
	}
	return nil
}

func (m *Manager) launch(ctx context.Context, verb, unit string, job enqueue) error {
	if err := m.ResetFailed(ctx, unit); err != nil {
		return err
	}
	if err := m.run(ctx, unit, job); err != nil {
		return fmt.Errorf("cannot %s %s: %w", verb, unit, err)
	}
	return nil
}

func (m *Manager) run(ctx context.Context, unit string, job enqueue) error {
	ctx, cancel := withDeadline(ctx, JobTimeout)
	defer cancel()
	// The library sends the result while holding a lock, so the send must never block.
	results := make(chan string, attempts)
	if _, err := call(ctx, m, func(ctx context.Context, conn *dbus.Conn) (int, error) {
		return job(conn, ctx, unit, "replace", results)
	}); err != nil {
		return err
	}
	return m.await(ctx, unit, results, time.Second)
}

// Await waits until a unit has no job, such as one that an interrupted run left, and says how that ended.
func (m *Manager) Await(ctx context.Context, unit string) error {
	ctx, cancel := withDeadline(ctx, JobTimeout)
	defer cancel()
	return m.await(ctx, unit, nil, pollEvery)
}

// AwaitSteady waits until a unit is no longer starting, reloading or stopping.
// systemd merges a reload into a start that is under way, and the unit then keeps what it has already read.
func (m *Manager) AwaitSteady(ctx context.Context, unit string) error {
	ctx, cancel := withDeadline(ctx, JobTimeout)
	defer cancel()
	for {
		status, err := m.Status(ctx, unit)
		if err != nil || !status.Changing() {
			return cmp.Or(context.Cause(ctx), err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollEvery):
		}
	}
}

// await also polls, since a result is lost if the connection drops.
func (m *Manager) await(ctx context.Context, unit string, results <-chan string, every time.Duration) error {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for gone := false; ; {
		select {
		case result := <-results:
			return m.explainResult(ctx, unit, result)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		status, err := m.Status(ctx, unit)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case status.Job != 0 || !gone:
			// Wait one more tick, in case the result is on its way.
			gone = status.Job == 0
		case status.Active == "failed" || status.Looping():
			return m.explainResult(ctx, unit, "failed")
		default:
			return nil
		}
	}
}

// explainResult turns the result of a job into an error, or nil.
func (m *Manager) explainResult(ctx context.Context, unit, result string) error {
	switch result {
	case "done":
		return nil
	case "failed":
		return errors.New(m.WhyDown(ctx, unit))
	case "dependency":
		return errors.New("a unit that it requires failed")
	case "canceled":
		return errors.New("another job took its job's place")
	case "timeout":
		return errors.New("systemd's time for the job ran out")
	case "assert":
		return errors.New("one of its Assert settings does not hold")
	}
	return fmt.Errorf("its job ended as %q", result)
}

// WhyDown says what became of a unit, in words that are the same whenever it fails the same way.
func (m *Manager) WhyDown(ctx context.Context, unit string) string {
	// Errors are ignored: a property that cannot be read only makes the answer vaguer.
	result, _ := property[string](ctx, m, unit, sectionOf(unit), "Result")
	if result == "" || result == "success" {
		if result, _ = property[string](ctx, m, unit, sectionOf(unit), "ReloadResult"); result != "" && result != "success" {
			return "its reload command failed"
		}
		checked, _ := property[uint64](ctx, m, unit, "Unit", "ConditionTimestamp")
		if met, err := property[bool](ctx, m, unit, "Unit", "ConditionResult"); err == nil && checked != 0 && !met {
			return "one of its Condition settings does not hold"
		}
		// systemd unloads an inactive unit that nothing refers to, and forgets whether its conditions held.
		if conditions, _ := property[[][]any](ctx, m, unit, "Unit", "Conditions"); checked == 0 && len(conditions) > 0 {
			return "one of its Condition settings does not hold, or it ended"
		}
		return "it ended"
	}
	status, _ := property[int32](ctx, m, unit, "Service", "ExecMainStatus")
	switch {
	case result == "exit-code" && status != 0:
		return fmt.Sprintf("it exited with status %d", status)
	case result == "exit-code":
		return "one of its commands failed"
	case (result == "signal" || result == "core-dump") && status != 0:
		return fmt.Sprintf("it was killed by signal %d", status)
	}
	return "it failed with the result " + result
}

// Within returns a context for a job that may take timeout, with a cause that names the timeout.
func Within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("its job did not end within %s", timeout))
}

func withDeadline(ctx context.Context, fallback time.Duration) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return Within(ctx, fallback)
}
