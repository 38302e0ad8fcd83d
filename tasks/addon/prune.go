package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

// dataKind returns the kind of object whose data would be lost by deleting live. It is empty if none would be.
func dataKind(live *kube.Object) string {
	const claim = "PersistentVolumeClaim"
	switch kind := live.GroupVersionKind().GroupKind(); {
	case kind == crdKind, kind.Group == "" && slices.Contains([]string{"Namespace", claim, "PersistentVolume"}, kind.Kind):
		return kind.Kind
	case kind == schema.GroupKind{Group: "apps", Kind: "StatefulSet"}:
		if policy, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"); policy == "Delete" {
			return claim
		}
	}
	return ""
}

// belongsToCluster reports whether an object outlives every addon that declares or selects it.
func belongsToCluster(ref channel.Ref) bool {
	switch ref.GroupKind() {
	case schema.GroupKind{Kind: kube.Namespaces.Kind}:
		return slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, ref.Name)
	case schema.GroupKind{Kind: kube.ConfigMaps.Kind}:
		return ref.Namespace == homeNamespace && strings.HasPrefix(ref.Name, inventoryPrefix)
	}
	return false
}

func (l *observer) mayDelete(live *kube.Object) bool {
	kind := dataKind(live)
	return kind == "" || slices.Contains(l.ahead.settings.AllowDelete, kind)
}

// containsDeclared reports whether an object is the Namespace or the CRD of one that is to stay.
func (l *observer) containsDeclared(live *kube.Object) bool {
	stage := stageOf(live)
	if stage != namespaces && stage != definitions {
		return false
	}
	crd, _ := definitionOf(live)
	for ref := range l.claims {
		if stage == namespaces && ref.Namespace == live.GetName() || stage == definitions && ref.GroupKind() == crd.kind() {
			return true
		}
	}
	return false
}

// pruneInventory finds what nodectl applied before and no addon declares now.
func (l *observer) pruneInventory(ctx context.Context, inv *inventory) error {
	// What was applied last, such as a webhook, goes first.
	for _, it := range slices.Backward(inv.Objects) {
		claim, claimed := l.claims[it.Ref]
		if claim.addon == l.name {
			continue
		}
		live, err := l.liveObject(ctx, it)
		if err != nil {
			return err
		}
		if live == nil || claimed || belongsToCluster(it.Ref) {
			l.ahead.Disown = append(l.ahead.Disown, it)
		} else if err := l.planDeletion(ctx, live); err != nil {
			return err
		}
	}
	return nil
}

// liveObject returns an item's object. It returns nil if that is gone, is being deleted, or has been replaced by another.
func (k *Kind) liveObject(ctx context.Context, it item) (*kube.Object, error) {
	resource, err := k.client.Find(ctx, it.GroupKind().WithVersion(""))
	if unknownKind(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	live, err := k.client.Get(ctx, resource, it.Namespace, it.Name)
	if live == nil || live.GetUID() != it.UID || live.GetDeletionTimestamp() != nil {
		return nil, err
	}
	return live, nil
}

// pruneSelected finds what a channel's prune spec selects and no addon declares.
func (l *observer) pruneSelected(ctx context.Context, prune channel.Prune, inv *inventory) error {
	considered := slices.Clone(inv.Objects)
	for _, kind := range prune.Kinds {
		selected, err := l.selectedBy(ctx, kind)
		if err != nil {
			return fmt.Errorf("cannot tell what to prune: %w", err)
		}
		for _, live := range selected {
			it := itemOf(live)
			// A controller hands its labels down to what it makes, and cleans that up itself.
			if _, claimed := l.claims[it.Ref]; claimed || it.in(considered) || belongsToCluster(it.Ref) ||
				live.GetDeletionTimestamp() != nil || metav1.GetControllerOfNoCopy(live) != nil {
				continue
			}
			considered = append(considered, it)
			if err := l.planDeletion(ctx, live); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Kind) selectedBy(ctx context.Context, kind channel.PruneKind) (selected []*kube.Object, err error) {
	resource, err := k.client.Find(ctx, schema.GroupVersionKind{Group: kind.Group, Kind: kind.Kind})
	if unknownKind(err) {
		return nil, nil
	}
	namespaces := kind.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for i := 0; i < len(namespaces) && err == nil; i++ {
		query := kube.Query{Namespace: namespaces[i], Labels: kind.LabelSelector, Fields: strings.TrimSpace(kind.FieldSelector)}
		err = k.client.Each(ctx, resource, query, func(live *kube.Object) bool {
			selected = append(selected, live)
			return true
		})
	}
	return selected, err
}

// planDeletion plans to delete an object, unless it holds data, contains declared objects or is in use.
func (l *observer) planDeletion(ctx context.Context, live *kube.Object) error {
	it := itemOf(live)
	switch {
	case !l.mayDelete(live):
		l.ahead.kept++
		l.warn("%s is no longer declared and is kept: list %s in addons.allowDelete to delete it", it.Ref, dataKind(live))
		return nil
	case l.containsDeclared(live):
		l.ahead.kept++
		l.warn("%s is no longer declared and is kept, since declared objects would go with it", it.Ref)
		return nil
	case l.addon.KeepWhileUsed && mountable(it.Ref):
		l.ahead.Superseded = append(l.ahead.Superseded, it)
		if used, err := l.uses.of(ctx, it.Ref); used || err != nil {
			l.ahead.kept++
			return err
		}
	default:
		l.ahead.Prune = append(l.ahead.Prune, it)
		if l.heirOf(live) != nil {
			l.ahead.HandOver = append(l.ahead.HandOver, it)
		}
	}
	l.ahead.toDelete = append(l.ahead.toDelete, it.Ref)
	return l.show(live, nil)
}

// prune deletes what the plan said, and reports whether that was anything.
func (j *job) prune(ctx context.Context) (pruned bool) {
	j.inventory.drop(j.Disown...)
	pruned = j.pruneItems(ctx, j.Prune...)
	// Look at the workloads again: this run may have changed what they refer to.
	uses := newUses(j.client)
	for _, it := range j.Superseded {
		if used, err := uses.of(ctx, it.Ref); err != nil {
			j.fail(err)
			break
		} else if !used {
			pruned = j.pruneItems(ctx, it) || pruned
		}
	}
	return pruned
}

func (j *job) pruneItems(ctx context.Context, items ...item) (pruned bool) {
	for _, it := range items {
		if err := j.remove(ctx, it); err != nil {
			j.fail(fmt.Errorf("cannot delete %s: %w", it.Ref, err))
			continue
		}
		j.inventory.drop(it)
		pruned = true
	}
	return pruned
}

func (j *job) remove(ctx context.Context, it item) error {
	resource, err := j.client.Find(ctx, it.GroupKind().WithVersion(""))
	if unknownKind(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer crash.Point("addon-deleted")
	if it.in(j.HandOver) {
		return j.client.DeleteAlone(ctx, resource, it.Namespace, it.Name, it.UID)
	}
	return j.client.Delete(ctx, resource, it.Namespace, it.Name, it.UID)
}
