package runner

import (
	"context"
	"slices"
	"time"

	"nodectl/executor"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/ownunits"
	"nodectl/internal/control/reboot"
	"nodectl/internal/output/report"
)

// patienceAfterBoot is how long the network, or an API server on this very node, may take to come up.
const patienceAfterBoot = 2 * time.Minute

func (s *session) rebootGuard() reboot.Guard {
	return reboot.Guard{Resumer: ownunits.New(s.env.Parts.Host, s.env.Parts.Systemd).Resumer()}
}

// withRebootGuard puts that guard first. It is then released last, and so sees to the others after a power cut.
func (s *session) withRebootGuard(request executor.Request) executor.Request {
	if request.MayReboot {
		request.Guards = slices.Concat([]executor.Guard{s.rebootGuard()}, request.Guards)
	}
	return request
}

// reboot is the last thing that a command does whose run waits for a boot.
func (r *Runner) reboot(ctx context.Context, o *outcome.Outcome) {
	if err := r.env.Parts.Systemd.Reboot(context.WithoutCancel(ctx)); err != nil {
		o.Result, o.Note = outcome.Interrupted, "Reboot the node to finish the run, or run `nodectl rollback`."
		o.Fail(report.ErrorOf(err))
	}
}

// awaitStartup lets the units come up before a run judges them.
func (s *session) awaitStartup(ctx context.Context) {
	if open := s.fold.Open; open.Rebooting == nil && open.Reboots == 0 {
		return
	}
	s.turns.Patience = patienceAfterBoot
	if err := s.env.Parts.Systemd.AwaitStartup(ctx); err != nil {
		s.warnings = append(s.warnings, "the boot has not finished: "+err.Error())
	}
}
