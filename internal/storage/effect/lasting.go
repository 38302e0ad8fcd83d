package effect

import "context"

// NoteLasting records that a task's change did something which no undo or rollback takes back, such as
// running a script. The reason is shown to users and kept in the journal, so it must hold no secret.
func NoteLasting(ctx context.Context, task, reason string) {
	if log := RunOf(ctx).Log; log != nil {
		log.NoteLasting(task, reason)
	}
}
