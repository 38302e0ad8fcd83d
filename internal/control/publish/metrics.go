package publish

import (
	"context"
	"fmt"
	"path/filepath"

	"nodectl/internal/control/admission"
	"nodectl/internal/control/env"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/query"
	"nodectl/internal/output/metrics"
	"nodectl/internal/storage/durable"
)

func writeMetrics(ctx context.Context, e *env.Env, news News) error {
	head := &news.Fold.Head
	inForce, err := loader.StoredInputs(ctx, e.Reader, head.InForce.Spec)
	file := inForce.Settings.MetricsFile
	if head.InForce.Identity == "" && news.Loaded != nil {
		// A node whose first spec fails needs an alert more than any other.
		file = news.Loaded.Inputs.Settings.MetricsFile
	}
	if err != nil || file == "" || news.LastCheck == nil {
		return err
	}
	text := metrics.Text(metrics.Node{
		Head: head, Owed: e.Executor.Owed(head), Check: news.LastCheck.Report(), Paused: admission.ActivePause(head, e.Now()) != nil,
		Certificates: query.Expiries(e, news.Fold), Version: e.Actor.Version,
	})
	path, err := metrics.Locate(e.Parts.Host.Root, file)
	if err == nil {
		err = durable.MkdirAllPublic(filepath.Dir(path))
	}
	if err == nil {
		err = durable.WriteUnsynced(path, text, 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot write the metrics file: %w", err)
	}
	return nil
}
