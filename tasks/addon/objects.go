package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// stage orders the objects of an addon. Within one, they keep the manifest's order.
type stage int

const (
	namespaces stage = iota
	definitions
	ordinary
	// hooks are webhooks and APIServices, which make the API server depend on the addon's pods.
	hooks
)

func stageOf(object *kube.Object) stage {
	switch kind := object.GroupVersionKind().GroupKind(); kind {
	case schema.GroupKind{Kind: kube.Namespaces.Kind}:
		return namespaces
	case crdKind:
		return definitions
	case schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"},
		schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"},
		schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}:
		return hooks
	}
	return ordinary
}

// attempt is an object to apply, and why that last failed.
type attempt struct {
	object *kube.Object
	stage  stage
	err    error
}

func inOrder(objects []*kube.Object) []*attempt {
	attempts := make([]*attempt, len(objects))
	for i, object := range objects {
		attempts[i] = &attempt{object: object, stage: stageOf(object)}
	}
	slices.SortStableFunc(attempts, func(a, b *attempt) int { return cmp.Compare(a.stage, b.stage) })
	return attempts
}

// worthRetrying reports whether applying another object could cure the failure. A webhook
// that is down is not tried again: it may take long to fail, and longer to come up.
func (a *attempt) worthRetrying() bool {
	return a.err == nil || unknownKind(a.err) || errors.Is(a.err, errWithheld) ||
		apierrors.IsNotFound(a.err) || apierrors.IsForbidden(a.err) || apierrors.IsInvalid(a.err)
}

func (a *attempt) lacksWebhook() bool {
	if a.err == nil {
		return false
	}
	_, down := failedWebhook(a.err)
	return down
}

// mayBeBlocked reports whether deleting another object could let a failed one in.
func (a *attempt) mayBeBlocked() bool {
	return !unknownKind(a.err) && !missingNamespace(a.err) && !errors.Is(a.err, errWithheld) && !malformed(a.err)
}

// errWithheld keeps a new webhook out until the rest of its addon has been applied.
// With no pod behind it, the webhook would refuse other addons' objects for ever.
var errWithheld = errors.New("held back")

// applyPending tries the chosen objects, and reports whether the server accepted any.
func (j *job) applyPending(ctx context.Context, chosen func(*attempt) bool) bool {
	before, whole := len(j.pending), true
	var left []*attempt
	for s := namespaces; s <= hooks; s++ {
		var tried []*attempt
		for _, a := range j.pending {
			if a.stage == s && chosen(a) {
				if a.err = j.applyObject(ctx, a.object, s == hooks && !whole); kube.NoAccess(a.err) {
					j.abort(a.err)
				}
				tried = append(tried, a)
			}
		}
		for _, a := range tried {
			if s == definitions && a.err == nil {
				a.err = j.awaitDefinition(ctx, a.object)
			}
		}
		for _, a := range j.pending {
			if a.stage == s && a.err != nil {
				left, whole = append(left, a), false
			}
		}
	}
	if j.pending = left; len(left) == before {
		return false
	}
	// If the run ends here, a later version must still be able to prune these.
	j.saveInventory(ctx)
	return true
}

func (j *job) applyObject(ctx context.Context, want *kube.Object, withholdNew bool) error {
	resource, err := j.resourceOf(ctx, want)
	if err != nil {
		return err
	}
	live, err := j.client.Get(ctx, resource, want.GetNamespace(), want.GetName())
	switch {
	case err != nil:
		return err
	case live == nil && withholdNew:
		return errWithheld
	case live == nil:
		j.created = append(j.created, channel.RefOf(want))
	case itemOf(live).in(j.Recreate):
		if err = j.remove(ctx, itemOf(live)); err == nil {
			err = j.awaitDeletion(ctx, resource, live)
		}
	case live.GetDeletionTimestamp() != nil:
		err = j.awaitDeletion(ctx, resource, live)
	case j.inventory.sealed(want, live):
		return nil
	case stopsRolling(want, live):
		if live, err = j.client.MergeAs(ctx, fieldManager, resource, live, stopRolling); err == nil {
			err = j.takeOverFields(ctx, resource, live)
		}
	case j.inventory.Revision != j.inventory.Begun:
		err = j.takeOverFields(ctx, resource, live)
	}
	if err != nil {
		return err
	}
	sent := want
	if live == nil {
		sent = j.asCreated(want)
	}
	if live, err = j.client.Apply(ctx, resource, sent, kube.ApplyOptions{Manager: fieldManager}); err != nil {
		return err
	}
	j.inventory.add(want, live)
	crash.Point("addon-object")
	return nil
}

// takeOverFields claims what `kubectl apply` or an old kops wrote before there
// was server-side apply. Otherwise a field that the manifest drops would stay for good.
func (k *Kind) takeOverFields(ctx context.Context, resource kube.Resource, live *kube.Object) error {
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New("kubectl-client-side-apply", fieldManager), fieldManager)
	if err == nil && patch != nil {
		_, err = k.client.Patch(ctx, resource, live.GetNamespace(), live.GetName(), types.JSONPatchType, patch)
	}
	return err
}

func (k *Kind) awaitDeletion(ctx context.Context, resource kube.Resource, old *kube.Object) error {
	return await(ctx, "is still being deleted", 10*time.Second, func() (bool, error) {
		live, err := k.client.Get(ctx, resource, old.GetNamespace(), old.GetName())
		return live == nil || live.GetUID() != old.GetUID(), err
	})
}

func await(ctx context.Context, complaint string, limit time.Duration, done func() (bool, error)) error {
	for began, pause := time.Now(), 10*time.Millisecond; ; pause = min(2*pause, time.Second) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Since(began) > limit {
			return fmt.Errorf("it %s after %s", complaint, limit)
		}
		if err := kube.Pause(ctx, pause); err != nil {
			return err
		}
	}
}
