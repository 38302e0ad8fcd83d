package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	securejoin "github.com/cyphar/filepath-securejoin"

	"nodectl/internal/output/metrics"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/durable"
	"nodectl/state"
)

// tidyUp follows every run. Nothing here can fail it: the node's part is over.
func (s *session) tidyUp(ctx context.Context, r *report.Report) {
	if r.Result == report.Interrupted {
		// The fold in memory may be ahead of the disk, and the machine may be going down.
		return
	}
	ctx = context.WithoutCancel(ctx)
	check := s.checkOf(r)
	problems := []error{s.settleTurn(ctx), writeJSON(s.checkPath(), check), s.saveCaches(r)}
	if _, err := s.Collect(ctx, s.journal, 0, false); err != nil {
		problems = append(problems, err)
	}
	for _, problem := range append(problems, s.publish(ctx, r, check)...) {
		if problem != nil {
			r.Warn("", problem.Error())
		}
	}
}

func (s *session) saveCaches(r *report.Report) error {
	var err error
	switch l := s.loaded; {
	case r.Result == report.Failed && l != nil && l.goal == nil:
		// The sources may have what the store lacks, so the next run reads them.
		err = os.Remove(s.shortcutPath())
	case l == nil || l.goal == nil:
	case l.shortcut != nil && s.fold.InForce.Same(l.spec):
		if err = s.parts.Fetch.SaveCache(); err == nil {
			err = writeJSON(s.shortcutPath(), l.shortcut)
		}
	default:
		err = s.parts.Fetch.SaveCache()
	}
	if err == nil {
		err = s.parts.FS.SaveCache()
	}
	if err != nil {
		return fmt.Errorf("cannot save the caches, so the next run will be slower: %w", err)
	}
	return nil
}

func (e *Engine) checkPath() string { return filepath.Join(e.options.StateDir, "checked.json") }

func (e *Engine) lastCheck() *report.Check {
	var check report.Check
	if !readJSON(e.checkPath(), &check) {
		return nil
	}
	return &check
}

func (s *session) checkOf(r *report.Report) *report.Check {
	check := &report.Check{Time: s.options.Now().UTC().Truncate(time.Second), Command: r.Command, Result: r.Result}
	if r.Result == report.Waiting || r.Result == report.Held {
		check.Note = r.Note
	} else if r.Error != nil && r.Run == nil {
		check.Note = r.Error.Message
	}
	for i := range r.Changes {
		if r.Changes[i].Drift {
			check.Drift++
		}
	}
	if r.Result == report.Unchanged || r.Result == report.Applied {
		check.LastSuccess = check.Time
	} else if last := s.lastCheck(); last != nil {
		check.LastSuccess = last.LastSuccess
	}
	return check
}

// publish brings all outside the journal into line with it.
func (s *session) publish(ctx context.Context, r *report.Report, check *report.Check) []error {
	r.Head = s.fold.Hash
	problems := []error{s.writeMetrics(ctx, check)}
	if !s.parts.Host.Offline {
		logHead(r, &s.fold.Head)
		problems = append(problems, s.reportToFleet(ctx, check))
		if s.fold.Trial == nil {
			problems = append(problems, s.units().DisarmTrial(ctx))
		}
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// logHead leaves a copy of the hash chain's head where a log shipper takes it off the node.
func logHead(r *report.Report, head *state.Head) {
	if !journal.Enabled() {
		return
	}
	fields := map[string]string{
		"SYSLOG_IDENTIFIER": "nodectl", "NODECTL_COMMAND": r.Command, "NODECTL_RESULT": string(r.Result), "NODECTL_USER": r.User,
		"NODECTL_HEAD": head.Hash, "NODECTL_EVENT": strconv.FormatUint(head.Seq, 10), "NODECTL_SPEC": head.InForce.Identity,
	}
	subject, priority := r.Command, journal.PriInfo
	if r.Run != nil {
		fields["NODECTL_RUN"] = strconv.Itoa(*r.Run)
		subject += ", run " + fields["NODECTL_RUN"]
	}
	if r.Error != nil {
		priority = journal.PriErr
	}
	// journald may drop lines too: the journal is the record, and this a copy.
	_ = journal.Send(fmt.Sprintf("%s: %s; journal head %s", subject, r.Result, head.Hash), priority, fields)
}

func (s *session) writeMetrics(ctx context.Context, check *report.Check) error {
	inForce, err := s.storedInputs(ctx, s.fold.InForce.Spec)
	file := inForce.Settings.MetricsFile
	if s.fold.InForce.Identity == "" && s.loaded != nil {
		// A node whose first spec fails is the one most in need of an alert.
		file = s.loaded.inputs.Settings.MetricsFile
	}
	if err != nil || file == "" || check == nil {
		return err
	}
	text := metrics.Text(metrics.Node{
		Head: &s.fold.Head, Check: check, Paused: s.paused() != nil, Certificates: s.recordedExpiries(s.fold), Version: s.options.Actor.Version,
	})
	path, err := securejoin.SecureJoin(s.parts.Host.Root, file)
	if err == nil {
		err = durable.MkdirAllPublic(filepath.Dir(path))
	}
	if err == nil {
		err = replaceFile(path, text, 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot write the metrics file: %w", err)
	}
	return nil
}
