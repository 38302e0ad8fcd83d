// Package addon keeps sets of objects in a Kubernetes cluster, in a way that
// kops' channels tool can take over from and hand back to.
//
// Only the server can say what applying a manifest would change, so Observe
// works that out with dry runs and Diff turns the result into a change. The state
// to apply then holds all that Apply needs, including the UIDs of what it deletes.
package addon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"nodectl/internal/node/host"
	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

const kindName = "addon"

// ID returns the task ID of an addon.
func ID(name string) tasks.ID { return tasks.NewID(kindName, name) }

// SettingsID is the task of a spec that has settings for addons but no addon.
// It has no entries, and only brings those settings to the addons that are leaving.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
const SettingsID tasks.ID = kindName + ":(settings)"

// Addon is what a spec asks of one addon.
type Addon struct {
	// Entries are the candidates. The server's version chooses among them.
	Entries  []channel.Entry `json:"entries,omitempty"`
	Settings Settings        `json:"settings,omitzero"`
	// Retire, if set, uninstalls the addon once it has left the spec, whatever the settings say.
	Retire *Retire `json:"retire,omitempty"`
	// KeepWhileUsed keeps a dropped Secret or ConfigMap until no workload refers to it.
	// It also keeps the whole addon installed while another addon's workload refers to one.
	KeepWhileUsed bool `json:"keepWhileUsed,omitempty"`
}

// Settings say what nodectl may delete, and what counts as a failure. They apply to all addons of a spec.
type Settings struct {
	RemoveOrphans bool `json:"removeOrphans,omitempty"`
	// AllowDelete and AllowRecreate are kinds, such as Namespace.
	AllowDelete   []string `json:"allowDelete,omitempty"`
	AllowRecreate []string `json:"allowRecreate,omitempty"`
	// Wait is how long the workloads of a changed addon may take to become ready. With 0 they need not.
	Wait time.Duration `json:"wait,omitempty"`
	// PutBack applies the earlier manifest again if a new one fails.
	PutBack bool `json:"putBack,omitempty"`
	// Elsewhere means that other nodes look after the addons. This one gives up any that it had, and uninstalls none.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// Retire says when an addon that has left the spec is uninstalled.
type Retire struct {
	// AfterNodes makes it wait until no Node carries all of these labels.
	AfterNodes map[string]string `json:"afterNodes,omitempty"`
}

// Content lists the manifest of every candidate.
func (a *Addon) Content() []content.Digest {
	var digests []content.Digest
	for i := range a.Entries {
		digests = append(digests, a.Entries[i].Manifest)
	}
	return digests
}

// Kind is the driver of addons.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
type Kind struct {
	tasks.Codec[*Addon, *state]
	host   *host.Host
	client *kube.Client
	// providers maps a kind or a webhook to the addon that was last seen to
	// declare it. It is used only in messages.
	providers sync.Map
}

// New does no I/O.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host) *Kind { return &Kind{host: h, client: kube.New(h)} }

// Name is the prefix of an addon's ID.
func (*Kind) Name() string { return kindName }

// Remote marks addons as cluster work.
func (*Kind) Remote() {}

// manifest reads stored objects, in the form in which they are applied.
func (k *Kind) manifest(ctx context.Context, digest content.Digest) ([]*kube.Object, error) {
	data, err := k.host.Content.Read(ctx, digest, channel.MaxManifest)
	if err != nil {
		return nil, fmt.Errorf("cannot read the stored manifest: %w", err)
	}
	objects, problems := channel.ParseManifest(data)
	if len(problems) > 0 {
		return nil, fmt.Errorf("cannot read the stored manifest: %w", problems[0])
	}
	for _, object := range objects {
		channel.Normalize(object)
	}
	return k.placeAll(ctx, objects)
}
