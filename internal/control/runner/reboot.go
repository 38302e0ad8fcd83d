package runner

import (
	"context"

	"nodectl/executor"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/ownunits"
	"nodectl/internal/control/reboot"
	"nodectl/internal/output/report"
)

func (s *session) rebootGuard() reboot.Guard {
	return reboot.Guard{Resumer: ownunits.New(s.env.Parts.Host, s.env.Parts.Systemd).Resumer()}
}

// withRebootGuard returns the guards of a request. The reboot's comes last: it is the only one that no fleet can refuse.
func (s *session) withRebootGuard(request executor.Request) executor.Request {
	if request.MayReboot {
		request.Guards = append(request.Guards, s.rebootGuard())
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
	if err := s.env.Parts.Systemd.AwaitStartup(ctx); err != nil {
		s.warnings = append(s.warnings, "the boot has not finished: "+err.Error())
	}
}
