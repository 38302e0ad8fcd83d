package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
)

// earlier is the manifest that a cluster ran before a change.
type earlier struct {
	Manifest content.Digest `json:"manifest"`
	Ceded    []channel.Ref  `json:"ceded,omitempty"`
}

// rejection names a manifest that was put back. It holds no hash of a Secret's data, and no text of an error.
type rejection struct {
	ID       string `json:"id,omitempty"`
	Hash     string `json:"hash,omitempty"`
	Revision string `json:"revision"`
	Node     string `json:"node"`
}

// of says where to learn why a manifest was put back, or nothing if it was another.
func (r *rejection) of(entry *channel.Entry, objects []*kube.Object) string {
	if r == nil || r.ID != entry.ID || r.Hash != entry.ManifestHash || r.Revision != channel.Revision(objects) {
		return ""
	}
	return "`nodectl history --failed` on " + r.Node + " has the cause"
}

// earlier returns nil unless the cluster is on the version that this node last saw, and that is not the one to apply.
func (l *observer) earlier() *earlier {
	if last := l.last; last.Manifest != "" && last.Manifest != l.ahead.Entry.Manifest && last.version() == l.seen.version() {
		return &earlier{Manifest: last.Manifest, Ceded: last.Ceded}
	}
	return nil
}

// hasFailed is false of trouble with the server, which says nothing of the manifest.
func (j *job) hasFailed(ctx context.Context) bool {
	err := j.result()
	return err != nil && ctx.Err() == nil && !kube.NoAccess(err) && !kube.Denied(err)
}

// putBack applies the earlier manifest again, and deletes what only the failed one brought.
func (j *job) putBack(ctx context.Context) {
	if j.Earlier == nil {
		j.fail(errors.New("it is left as it is, since this node knows no earlier manifest of it"))
		j.saveInventory(ctx)
		return
	}
	objects, err := j.manifest(ctx, j.Earlier.Manifest)
	if err != nil {
		j.fail(fmt.Errorf("cannot put the earlier manifest back: %w", err))
		j.saveInventory(ctx)
		return
	}
	failed := j.inventory.Begun
	back := &job{Kind: j.Kind, work: &work{Wait: j.Wait}, name: j.name, abort: j.abort, inventory: j.inventory, objects: without(objects, j.Earlier.Ceded)}
	back.pending, back.inventory.Begun = inOrder(back.objects), channel.Revision(back.objects)
	back.planReturn(j)
	for back.applyPending(ctx, (*attempt).worthRetrying) {
	}
	back.pruneItems(ctx, back.Prune...)
	if back.result() == nil {
		// Only now, or a crash would leave the failed manifest in place and keep every timer from it.
		j.inventory.Revision = j.inventory.Begun
		j.inventory.Rejected = &rejection{ID: j.Entry.ID, Hash: j.Entry.ManifestHash, Revision: failed, Node: j.host.NodeName}
	}
	j.saveInventory(ctx)
	if back.result() == nil && back.Wait > 0 {
		back.began = time.Now()
		back.fail(back.awaitWorkloads(ctx))
	}
	if err := back.result(); err != nil {
		j.fail(fmt.Errorf("the earlier manifest was applied again, and fails too: %s", strings.ReplaceAll(err.Error(), "\n", "; ")))
		return
	}
	j.inventory.Unready = false
	j.saveInventory(ctx)
	j.fail(errors.New("the earlier manifest was put back"))
}

// planReturn lists what to delete, and what to create anew, on the way back from a failed job.
func (j *job) planReturn(failed *job) {
	for _, it := range j.inventory.Objects {
		is := func(object *kube.Object) bool { return channel.RefOf(object) == it.Ref }
		created := slices.IndexFunc(failed.objects, is)
		switch {
		case slices.ContainsFunc(failed.Recreate, func(old item) bool { return old.Ref == it.Ref && old.UID != it.UID }):
			j.Recreate = append(j.Recreate, it)
		case slices.Contains(failed.created, it.Ref) && !slices.ContainsFunc(j.objects, is) && dataKind(failed.objects[created]) == "":
			// What holds data stays in the inventory, so that a later version prunes it only with consent.
			j.Prune = append(j.Prune, it)
		}
	}
	// What was applied last, such as a webhook, goes first.
	slices.Reverse(j.Prune)
}
