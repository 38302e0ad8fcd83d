package addon

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/tasks"
)

// parallel is how many addons are observed at a time, and how many objects of each.
const parallel = 4

// survey observes all addons together. They are not independent: an object may
// move from one to another, and the settings of those that stay govern those that leave.
type survey struct {
	*Kind
	settings *Settings
	claims   map[channel.Ref]claim
	uses     *uses

	mu                sync.Mutex
	adoptedGeneration int
}

// claim says which addon manages an object: the first to declare it.
type claim struct {
	addon  string
	object *kube.Object
}

// observer observes one addon.
type observer struct {
	*survey
	name    string
	addon   *Addon
	objects []*kube.Object
	last    *state
	seen    *state
	ahead   *outlook
	err     error
}

// Observe only reads, and makes dry runs.
func (k *Kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	k.client.Rediscover()
	s := &survey{Kind: k, claims: map[channel.Ref]claim{}, uses: newUses(k.client)}
	serverVersion := sync.OnceValues(func() (semver.Version, error) { return k.client.Version(ctx) })

	observers := make([]*observer, len(subjects))
	for i, subject := range subjects {
		observers[i] = s.begin(ctx, subject, serverVersion)
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, l := range observers {
		if l.err != nil || l.seen.Unseen {
			continue
		}
		group.Go(func() error {
			var err error
			if subjects[i].Want != nil {
				err = l.declared(ctx)
				l.err = err
			} else {
				// Release knows whether this matters.
				err = l.leaving(ctx)
				l.ahead.failure = err
			}
			if kube.NoAccess(err) {
				abort(err)
			}
			return nil
		})
	}
	_ = group.Wait()
	s.holdWhatIsUsed(ctx, observers)

	observations := make([]tasks.Observation, len(observers))
	for i, l := range observers {
		if observations[i].Err = l.err; l.err == nil {
			observations[i].State, l.ahead.AdoptedGeneration = l.seen, s.adoptedGeneration
		}
	}
	return observations
}

// begin chooses a declared addon's entry and claims its objects.
func (s *survey) begin(ctx context.Context, subject tasks.Subject, serverVersion func() (semver.Version, error)) *observer {
	l := &observer{survey: s, name: subject.ID.Name(), last: stateOf(subject.Past.Last()), seen: &state{Unseen: true}, ahead: &outlook{}}
	if l.addon, _ = cmp.Or(subject.Want, subject.Former).(*Addon); l.addon == nil {
		l.addon = &Addon{}
	}
	if subject.Want != nil {
		s.settings = &l.addon.Settings
	}
	if s.host.Offline || subject.ID == SettingsID {
		return l
	}
	if l.seen.outlook = l.ahead; subject.Want == nil {
		l.seen.Unseen = false
		return l
	}
	version, err := serverVersion()
	if l.err = err; err != nil {
		return l
	}
	entry := channel.Choose(l.addon.Entries, version)
	if entry == nil {
		l.warn("none of its entries is for Kubernetes %s, so it is left as it is", version)
		return l
	}
	if l.objects, l.err = s.manifest(ctx, entry.Manifest); l.err == nil && len(l.objects) == 0 {
		l.warn("its manifest is empty, so it is left as it is and nothing is pruned")
		return l
	}
	l.ahead.Entry, l.seen.Unseen = entry, false
	l.objects = slices.DeleteFunc(l.objects, func(object *kube.Object) bool { return !l.claim(object) })
	return l
}

// claim keeps two addons from undoing each other's work on every run.
func (l *observer) claim(object *kube.Object) bool {
	ref := channel.RefOf(object)
	first, taken := l.claims[ref]
	if !taken {
		l.claims[ref] = claim{addon: l.name, object: object}
		l.noteProvider(l.name, object)
		return true
	}
	l.ahead.ceded = append(l.ahead.ceded, ref)
	if !reflect.DeepEqual(first.object.Object, object.Object) {
		l.warn("%s is left to %s, which declares it differently", ref, ID(first.addon))
	}
	return false
}

func (l *observer) warn(format string, args ...any) {
	l.ahead.warnings = append(l.ahead.warnings, fmt.Sprintf(format, args...))
}

// installed reads the version annotation and the inventory.
func (l *observer) installed(ctx context.Context, namespace string) (inv *inventory, err error) {
	l.seen.Namespace = cmp.Or(namespace, channel.DefaultNamespace)
	if l.seen.Record, err = l.readRecord(ctx, l.name, l.seen.Namespace); err != nil {
		return nil, err
	}
	if inv, err = l.readInventory(ctx, l.name, l.last.Inherited); err != nil {
		return nil, err
	}
	if l.seen.Tracked = inv.uid != ""; !l.seen.Tracked {
		l.seen.Inherited = inv.Objects
	}
	l.seen.Exists = l.seen.Record != nil || l.seen.Tracked
	return inv, nil
}

func (l *observer) declared(ctx context.Context) error {
	entry := l.ahead.Entry
	l.ahead.settings = l.addon.Settings
	inv, err := l.installed(ctx, entry.Namespace)
	if err != nil {
		return err
	}
	l.ahead.Wait, l.ahead.PutBack = l.addon.Settings.Wait, l.addon.Settings.PutBack
	l.ahead.unready = inv.Unready && l.ahead.Wait > 0
	if l.ahead.PutBack {
		l.ahead.Earlier, l.ahead.rejected = l.earlier(), inv.Rejected.of(entry, l.objects)
	}
	if entry.NeedsPKI || l.last.PKI {
		if l.seen.PKI, err = l.hasPKI(ctx, l.name); err != nil {
			return err
		}
	}
	comparisons, err := l.compareAll(ctx, l.objects, inv)
	if err != nil {
		return err
	}
	replaces := entry.Replaces(l.seen.Record)
	for _, c := range comparisons {
		if err := l.note(c); err != nil {
			return err
		}
		if !replaces && !l.seen.Tracked && c.live != nil && !itemOf(c.live).in(l.seen.Inherited) {
			l.seen.Inherited = append(l.seen.Inherited, itemOf(c.live))
		}
		if ref := channel.RefOf(c.want); l.seen.Tracked && slices.Contains(l.last.Ceded, ref) {
			l.ahead.received = append(l.ahead.received, ref)
		}
	}
	if err := l.pruneInventory(ctx, inv); err != nil {
		return err
	}
	// Like kops, search by label only for a new version: it takes a list of every kind.
	if replaces || inv.Revision != "" && inv.Revision != channel.Revision(l.objects) {
		if err := l.pruneSelected(ctx, entry.Prune, inv); err != nil {
			return err
		}
	}
	return l.findManifest(ctx, comparisons, inv)
}

// findManifest tells drift from a change of spec: under a new manifest, it asks
// whether the cluster still matches the one before.
func (l *observer) findManifest(ctx context.Context, comparisons []comparison, inv *inventory) (err error) {
	manifest, ceded := l.ahead.Entry.Manifest, l.ahead.ceded
	if l.last.Manifest != manifest && len(l.seen.reasons(l.last)) > 0 {
		l.seen.Midway = inv.Begun != inv.Revision || inv.Begun == channel.Revision(l.objects)
		if manifest, ceded = l.last.Manifest, l.last.Ceded; manifest == "" || l.seen.Midway {
			return nil
		}
		objects, unreadable := l.manifest(ctx, manifest)
		if unreadable != nil {
			l.warn("cannot tell drift from the change of manifest: %v", unreadable)
		}
		if comparisons, err = l.compareAll(ctx, without(objects, ceded), inv); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(comparisons, comparison.differs) {
		l.seen.Manifest, l.seen.Ceded = manifest, ceded
	}
	return nil
}

func without(objects []*kube.Object, refs []channel.Ref) []*kube.Object {
	return slices.DeleteFunc(objects, func(object *kube.Object) bool { return slices.Contains(refs, channel.RefOf(object)) })
}

// leaving works out what an uninstall would delete. The spec being applied decides
// what is allowed. If it has no addons section, the spec that last declared the addon does.
func (l *observer) leaving(ctx context.Context) error {
	l.ahead.settings = *cmp.Or(l.settings, &l.addon.Settings)
	if l.ahead.settings.Elsewhere {
		return nil
	}
	inv, err := l.installed(ctx, l.last.Namespace)
	if err != nil {
		return err
	}
	// If all its objects have moved to other addons, no node needs this one.
	hasOwn := slices.ContainsFunc(inv.Objects, func(it item) bool { return l.claims[it.Ref].addon == "" })
	if retire := l.addon.Retire; retire != nil && len(retire.AfterNodes) > 0 && hasOwn {
		heirs, err := l.heirsOf(ctx, inv)
		if err != nil {
			return err
		}
		err = l.client.Each(ctx, kube.Nodes, kube.Query{Labels: labels.Set(retire.AfterNodes).String()}, func(node *kube.Object) bool {
			if slices.ContainsFunc(heirs, func(heir *kube.Object) bool { return runsOn(heir, node) }) {
				return true
			}
			l.ahead.neededBy = "nodes such as " + node.GetName() + " need it"
			return false
		})
		if err != nil || l.ahead.neededBy != "" {
			return err
		}
	}
	return l.pruneInventory(ctx, inv)
}

// holdWhatIsUsed keeps a leaving addon whole while a workload that stays uses one of its Secrets
// or ConfigMaps. That workload needs the rest too, such as its account and that account's rights.
func (s *survey) holdWhatIsUsed(ctx context.Context, observers []*observer) {
	staying := newUses(s.client)
	for _, l := range observers {
		if l.ahead.Entry != nil || l.addon.Retire != nil || l.ahead.settings.RemoveOrphans {
			staying.going = append(staying.going, l.ahead.Prune...)
		}
	}
	for _, l := range observers {
		for _, it := range l.ahead.Superseded {
			if l.ahead.Entry != nil || l.ahead.failure != nil || l.ahead.neededBy != "" {
				break
			}
			var used bool
			if used, l.ahead.failure = staying.of(ctx, it.Ref); used {
				l.ahead.neededBy = "a workload uses " + it.String()
			}
		}
	}
}
