package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

const (
	leaseName     = "nodectl-addons"
	leaseDuration = 20 * time.Second
	leasePatience = time.Minute
)

// job is the work on one addon.
type job struct {
	*Kind
	*work
	name string
	to   *state
	// abort ends the whole batch.
	abort func(error)

	// inventory is nil if the job could not begin.
	inventory *inventory
	objects   []*kube.Object
	// pending are the objects not yet applied, in order, and created those that were not there before.
	pending  []*attempt
	created  []channel.Ref
	failures []error
	pruned   bool
	// began is when the wait for the workloads began. All addons of a batch share it.
	began time.Time
}

// Apply works on all addons under one Lease. If one fails, the others carry on.
func (k *Kind) Apply(ctx context.Context, ops []tasks.Op) []error {
	lock := kube.Lock{
		Namespace: homeNamespace, Name: leaseName, Duration: leaseDuration, Patience: leasePatience,
		// A node has only one run at a time for each state folder, so this names the run.
		Holder: k.host.NodeName + "_" + string(content.Sum([]byte(k.host.CacheDir)))[:8],
		Waiting: func(holder string) {
			k.host.Log.Warn().Str("holder", holder).Msg("waiting for another node to finish its addons")
		},
	}
	errs := make([]error, len(ops))
	if err := k.client.WithLock(ctx, lock, func(ctx context.Context) { k.applyAll(ctx, ops, errs) }); err != nil {
		return slices.Repeat([]error{err}, len(ops))
	}
	return errs
}

func (k *Kind) applyAll(ctx context.Context, ops []tasks.Op, errs []error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	// Another node may have had the Lease since the plan was made.
	k.client.Rediscover()
	jobs := make([]*job, len(ops))
	for i, op := range ops {
		to := stateOf(op.To)
		jobs[i] = &job{Kind: k, work: to.Work, name: op.ID.Name(), to: to, abort: abort}
		jobs[i].fail(jobs[i].begin(ctx))
	}
	applyTogether(ctx, jobs)
	// Addons with objects that are kept while in use finish last, since another addon may delete the last user.
	for _, last := range []bool{false, true} {
		for i, j := range jobs {
			if (len(j.Superseded) > 0) != last {
				continue
			}
			j.finish(ctx)
			if errs[i] = j.result(); errs[i] != nil && ctx.Err() != nil {
				errs[i] = context.Cause(ctx)
			}
		}
	}
}

// applyTogether applies the objects of all addons. One may need another's CRD, Namespace or webhook, and they may come in any order.
func applyTogether(ctx context.Context, jobs []*job) {
	applyWhile := func(chosen func(*attempt) bool) {
		for progress := true; progress; {
			progress = false
			for _, j := range jobs {
				progress = j.applyPending(ctx, chosen) || progress
			}
		}
	}
	applyWhile((*attempt).worthRetrying)
	began := time.Now()
	for _, j := range jobs {
		j.began = began
	}
	waitsForWebhook := func(j *job) bool {
		return time.Since(began) < j.Wait && slices.ContainsFunc(j.pending, (*attempt).lacksWebhook)
	}
	for slices.ContainsFunc(jobs, waitsForWebhook) && kube.Pause(ctx, pollEvery) == nil {
		applyWhile(func(a *attempt) bool { return a.lacksWebhook() || a.worthRetrying() })
	}
}

// fail notes an error, if it is one, and stops everything if the server is out of reach.
func (j *job) fail(err error) {
	if kube.NoAccess(err) {
		j.abort(err)
	}
	if err != nil {
		j.failures = append(j.failures, err)
	}
}

func (j *job) result() error {
	var errs []error
	var withheld []channel.Ref
	for _, a := range j.pending {
		if errors.Is(a.err, errWithheld) {
			withheld = append(withheld, channel.RefOf(a.object))
		} else {
			errs = append(errs, j.explain(a.object, a.err))
		}
	}
	for _, message := range mention(withheld, "held back until then") {
		errs = append(errs, errors.New(message))
	}
	return errors.Join(append(errs, j.failures...)...)
}

func (j *job) begin(ctx context.Context) (err error) {
	switch {
	case j.work == nil:
		j.work = &work{}
		return errors.New("cannot put an addon back as it was found: cluster work only goes forward")
	case j.Refusal != "":
		return errors.New(j.Refusal)
	case j.Entry != nil:
		objects, err := j.manifest(ctx, j.Entry.Manifest)
		if err != nil {
			return err
		}
		j.objects = without(objects, j.to.Ceded)
		if j.inventory, err = j.readInventory(ctx, j.name, j.to.Inherited); err == nil {
			j.inventory.Begun, j.inventory.Unready, j.pending = channel.Revision(j.objects), j.Wait > 0, inOrder(j.objects)
		}
		return err
	}
	j.inventory, err = j.readInventory(ctx, j.name, j.to.Inherited)
	return err
}

func (j *job) finish(ctx context.Context) {
	switch {
	case j.inventory == nil:
	case j.Entry == nil:
		j.uninstall(ctx)
	default:
		j.complete(ctx)
	}
	// The CA is made even if the manifest failed.
	if j.Entry != nil && j.Entry.NeedsPKI {
		j.fail(j.ensurePKI(ctx, j.name))
	}
}

// complete records the version last, so that whatever fails before is tried again.
func (j *job) complete(ctx context.Context) {
	// An object whose CRD came with this run has only now been given its namespace.
	j.inventory.Begun = channel.Revision(j.objects)
	j.bringUp(ctx)
	if j.PutBack && j.hasFailed(ctx) {
		j.putBack(ctx)
		return
	}
	if len(j.pending) == 0 && !j.inventory.Unready && !j.pruned {
		j.prune(ctx)
	}
	installed, err := j.readRecord(ctx, j.name, j.to.Namespace)
	j.fail(err)
	replaces := j.Entry.Replaces(installed)
	// With no hash, kops' record cannot tell one manifest from the next.
	updated := replaces || j.Entry.ManifestHash == "" && j.inventory.Revision != "" && j.inventory.Revision != j.inventory.Begun
	if j.result() == nil && installed != nil && updated {
		j.fail(j.markNodes(ctx, j.Entry.NeedsRollingUpdate))
	}
	if j.result() == nil {
		j.inventory.Revision = j.inventory.Begun
		if j.inventory.Rejected.of(j.Entry, j.objects) != "" {
			j.inventory.Rejected = nil
		}
	}
	j.saveInventory(ctx)
	if j.result() == nil && replaces {
		j.setRecord(ctx, new(j.to.Record.String()))
	}
}

// bringUp gets the last objects in, and waits for the workloads. It prunes only what may be in their way.
func (j *job) bringUp(ctx context.Context) {
	switch {
	case len(j.pending) == 0:
	case len(j.Prune) > 0 && !slices.ContainsFunc(j.pending, (*attempt).mayBeBlocked):
		// Pruning would only remove an object before its successor exists.
		j.fail(errors.New("nothing is pruned until then"))
	default:
		// An old object may block a new one, as a Service does that holds its port.
		if j.pruned = true; j.prune(ctx) {
			j.applyPending(ctx, func(*attempt) bool { return true })
		}
	}
	if j.Wait == 0 || len(j.pending) > 0 {
		return
	}
	// The pods of an old DaemonSet hold ports of their nodes, which the new ones may need.
	j.pruneItems(ctx, slices.DeleteFunc(slices.Clone(j.Prune), func(it item) bool { return it.GroupKind() != daemonSetKind })...)
	err := j.awaitWorkloads(ctx)
	j.inventory.Unready = err != nil
	j.fail(err)
}

// uninstall drops the inventory last, so that whatever fails before is tried again.
func (j *job) uninstall(ctx context.Context) {
	if j.setRecord(ctx, nil); j.result() != nil {
		return
	}
	if j.prune(ctx); len(j.inventory.Objects) > 0 {
		j.saveInventory(ctx)
	} else if j.inventory.uid != "" {
		j.fail(j.client.Delete(ctx, kube.ConfigMaps, homeNamespace, inventoryName(j.name), j.inventory.uid))
	}
}

func (j *job) saveInventory(ctx context.Context) {
	j.fail(j.writeInventory(ctx, j.name, j.inventory))
	crash.Point("addon-inventory")
}

func (j *job) setRecord(ctx context.Context, value *string) {
	err := j.client.Annotate(ctx, kube.Namespaces, "", j.to.Namespace, channel.RecordKey(j.name), value)
	if err != nil && (value != nil || !apierrors.IsNotFound(err)) {
		j.fail(fmt.Errorf("cannot record the version on the Namespace %s: %w", j.to.Namespace, err))
	}
	crash.Point("addon-recorded")
}
