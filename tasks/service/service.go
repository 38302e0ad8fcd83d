// Package service is the kind of task for systemd units.
//
// A unit's text and drop-ins are file tasks. This kind itself only changes links
// and stops units. Every start, restart and reload is an owed action, carried out
// when all the unit's inputs are in place. So it happens once a run, and a crash cannot lose it.
package service

import (
	"sync/atomic"
	"time"

	"nodectl/internal/node/host"
	"nodectl/internal/node/probe"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Manager is the target of a tasks.Refresh, which is a daemon-reload.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
const Manager tasks.ID = "service:"

// Mode says when a unit is to run. The empty one leaves it as it is.
type Mode string

// The modes.
const (
	Running   Mode = "running"
	Stopped   Mode = "stopped"
	Once      Mode = "once"
	Triggered Mode = "triggered"
)

// Desired is what a spec asks of a unit. A nil Enabled or Masked leaves that as it is.
type Desired struct {
	Mode    Mode   `json:"mode,omitempty"`
	Creates string `json:"creates,omitempty"`
	Enabled *bool  `json:"enabled,omitempty"`
	Masked  *bool  `json:"masked,omitempty"`
	// Drafts are the files of the unit that other tasks of the spec write.
	Drafts []systemd.Draft `json:"drafts,omitempty"`
	// Awaits are the tasks that may install or change its unit file in ways that a plan cannot know.
	Awaits []tasks.ID `json:"awaits,omitempty"`
	// Own means that its unit file, or its template's, comes from the spec.
	Own bool `json:"own,omitempty"`
	// Generated means that a generator makes the unit from a file of the spec, as Quadlet does.
	Generated bool `json:"generated,omitempty"`
	// Keep repeats the task's. An imported unit has it, and is taken as it is.
	Keep bool `json:"keep,omitempty"`
	// Except are related units to which the spec gives the opposite `enabled`. This task leaves their links alone.
	Except []string `json:"except,omitempty"`
	// TemplateUnmasked means that the spec also unmasks the template of this instance.
	TemplateUnmasked bool `json:"templateUnmasked,omitempty"`

	Validate []string      `json:"validate,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	Secret   bool          `json:"secret,omitempty"`
	Health   Health        `json:"health,omitzero"`
}

// Health says when a unit counts as up.
type Health struct {
	None bool `json:"none,omitempty"`
	// Settle is nil for the default.
	Settle *time.Duration `json:"settle,omitempty"`
	Probe  *probe.Probe   `json:"probe,omitempty"`
}

// Content returns nothing, since the unit's texts belong to their own tasks.
func (*Desired) Content() []content.Digest { return nil }

type kind struct {
	tasks.Codec[*Desired, *state]
	host    *host.Host
	fs      *rootfs.FS
	systemd *systemd.Manager

	// began is the time of the oldest log line worth showing. systemd logs a syntax error before any job runs.
	began time.Time
	// planned is set by the first Observe.
	planned atomic.Bool
}

// New returns the kind. It is a tasks.Payer.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host, fs *rootfs.FS, manager *systemd.Manager) tasks.Kind {
	return &kind{host: h, fs: fs, systemd: manager, began: time.Now()}
}

func (*kind) Name() string { return "service" }

// declared turns a nil Desired into one that asks for nothing.
func declared(want tasks.Desired) *Desired {
	if d, ok := want.(*Desired); ok {
		return d
	}
	return &Desired{}
}
