package publish

import (
	"fmt"
	"os"
	"slices"

	"nodectl/internal/control/env"
	"nodectl/state"
	"nodectl/tasks"
)

// rebootFlag is where Debian's login message and kured look. The next boot clears it.
const rebootFlag = "/run/reboot-required"

// flagReboot raises the flag while a reboot is owed that no run is about to carry out. It never lowers it, since others raise it too.
func flagReboot(e *env.Env, head *state.Head) error {
	isReboot := func(debt state.Debt) bool { return debt.Verb == string(tasks.Reboot) }
	if head.OpenAt != 0 || !slices.ContainsFunc(e.Executor.Owed(head), isReboot) {
		return nil
	}
	if _, err := os.Lstat(rebootFlag); err == nil {
		return nil
	}
	if err := os.WriteFile(rebootFlag, []byte("*** System restart required ***\n"), 0o644); err != nil {
		return fmt.Errorf("cannot tell others that a reboot is owed: %w", err)
	}
	return nil
}
