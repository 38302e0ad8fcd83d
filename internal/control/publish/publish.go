// Package publish copies the node's state to where others read it: the metrics file, journald and the fleet.
package publish

import (
	"context"
	"fmt"
	"strconv"

	"github.com/coreos/go-systemd/v22/journal"

	"nodectl/internal/control/env"
	"nodectl/internal/control/fleet"
	"nodectl/internal/control/loader"
	"nodectl/internal/control/outcome"
	"nodectl/internal/control/watch"
	"nodectl/state"
)

// News is what a command has to publish.
type News struct {
	Fold    *state.Fold
	Outcome *outcome.Outcome
	// LastCheck is nil if no run has ever looked at the node.
	LastCheck *outcome.LastCheck
	// Loaded is today's spec, if the command read it.
	Loaded *loader.Loaded

	// Fleet is set if the command's sources name one, and Revision if the command read its spec.
	Fleet    fleet.Name
	Revision string
	// Unreachable spares an API server that could not answer the command one more request.
	Unreachable bool
	// HeldByFleet means that the fleet turned today's spec away because it failed on some node.
	HeldByFleet bool
	// Blocked says what else keeps the node from it.
	Blocked string
	Watch   *watch.Watch
}

// All publishes everywhere. What cannot be published becomes a warning of the outcome.
func All(ctx context.Context, e *env.Env, news News) {
	news.Outcome.WarnOf(writeMetrics(ctx, e, news))
	if !e.Offline() {
		logHead(e.Actor, news.Outcome, &news.Fold.Head)
		news.Outcome.WarnOf(flagReboot(e, &news.Fold.Head), reportToFleet(ctx, e, news))
	}
}

// logHead sends the head of the hash chain to journald, from where a log shipper takes it off the node.
func logHead(actor state.Actor, o *outcome.Outcome, head *state.Head) {
	if !journal.Enabled() {
		return
	}
	if o.Run != nil {
		// The run may be another command's, which this one finished.
		actor = o.Run.Actor
	}
	fields := map[string]string{
		"SYSLOG_IDENTIFIER": "nodectl", "NODECTL_COMMAND": actor.Command, "NODECTL_RESULT": string(o.Result), "NODECTL_USER": actor.User,
		"NODECTL_HEAD": head.Hash, "NODECTL_EVENT": strconv.FormatUint(head.Seq, 10), "NODECTL_SPEC": head.InForce.Identity,
	}
	subject, priority := actor.Command, journal.PriInfo
	if o.Run != nil {
		fields["NODECTL_RUN"] = strconv.Itoa(o.Run.Number)
		subject += ", run " + fields["NODECTL_RUN"]
	}
	if o.Failure != "" {
		priority = journal.PriErr
	}
	// The error is dropped because this is only a copy, and journald may drop lines too.
	_ = journal.Send(fmt.Sprintf("%s: %s; journal head %s", subject, o.Result, head.Hash), priority, fields)
}
