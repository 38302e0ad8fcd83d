package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// ownership is what a Desired's Owner and Group come to on the node.
type ownership struct {
	// self and selfGroup are the running user's.
	self, selfGroup uint32
	// uid and gid are those too, where the Desired names none.
	uid, gid uint32
	err      error
	// denied means that this process cannot give a file to them.
	denied bool
}

func lookUp(ctx context.Context, owners *rootfs.Owners, want *Desired) (found ownership) {
	found.self, found.selfGroup = owners.Self()
	found.uid, found.gid = found.self, found.selfGroup
	if want.Owner == "" && want.Group == "" {
		return found
	}
	var userErr, groupErr error
	if want.Owner != "" {
		found.uid, userErr = owners.User(ctx, want.Owner)
	}
	if want.Group != "" {
		found.gid, groupErr = owners.Group(ctx, want.Group)
	}
	found.err = cmp.Or(userErr, groupErr)
	found.denied = found.self != 0 && (found.err != nil || !rootfs.CanOwn(found.uid, found.gid))
	return found
}

// own gives to the declared owner and group, or notes in change why not, or not yet.
func (d *Desired) own(s tasks.Situation, found ownership, to *state, change *tasks.Change) error {
	uid, gid := to.UID, to.GID
	if d.Owner != "" {
		uid = found.uid
	}
	if d.Group != "" {
		gid = found.gid
	}
	switch {
	case found.err == nil && uid == to.UID && gid == to.GID:
	case found.denied && s.Offline:
		name := d.Owner
		if d.Group != "" {
			name += ":" + d.Group
		}
		change.Skipped = append(change.Skipped, tasks.Skip{Action: tasks.Update, Reason: "chown to " + name + " needs root"})
	case found.err == nil:
		to.UID, to.GID = uid, gid
	case !errors.Is(found.err, rootfs.ErrUnknownOwner):
		return found.err
	case s.Final:
		return fmt.Errorf("%w; create it first, as with a `once` unit, or give its number", found.err)
	default:
		change.Deferred, change.Reason = true, found.err.Error()+" yet"
	}
	return nil
}
