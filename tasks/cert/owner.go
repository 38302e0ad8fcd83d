package cert

import (
	"context"
	"errors"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// ownership is whom a task's files are to belong to.
type ownership struct {
	// uid and gid are nil where an existing file keeps its own.
	uid, gid *uint32
	// selfUID and selfGID are what a new file then gets.
	selfUID, selfGID uint32

	skipped []tasks.Skip
	err     error
}

func (k *Kind) lookUpOwner(ctx context.Context, owners *rootfs.Owners, want *Desired) ownership {
	var o ownership
	o.selfUID, o.selfGID = rootfs.Self()
	uid, gid := o.selfUID, o.selfGID
	var userErr, groupErr error
	if want.Owner != "" {
		uid, userErr = owners.User(ctx, want.Owner)
		o.uid = &uid
	}
	if want.Group != "" {
		gid, groupErr = owners.Group(ctx, want.Group)
		o.gid = &gid
	}
	o.err = errors.Join(userErr, groupErr)
	if !k.host.Offline {
		return o
	}
	switch {
	case errors.Is(o.err, rootfs.ErrUnknownOwner):
		// A unit may add the user at the first boot.
		o.skipped = []tasks.Skip{{Action: tasks.Update, Reason: "chown: " + o.err.Error()}}
	case o.err == nil && !rootfs.CanOwn(uid, gid):
		o.skipped = []tasks.Skip{{Action: tasks.Update, Reason: "chown needs root"}}
	default:
		return o
	}
	o.uid, o.gid, o.err = nil, nil, nil
	return o
}

// place returns the file that is to be where seen is.
func (o ownership) place(at Place, digest content.Digest, seen file) file {
	entry := rootfs.Entry{Type: rootfs.File, Digest: digest, Mode: at.Mode, UID: o.selfUID, GID: o.selfGID, Attrs: seen.Attrs}
	if seen.Exists() {
		entry.UID, entry.GID = seen.UID, seen.GID
	}
	if o.uid != nil {
		entry.UID = *o.uid
	}
	if o.gid != nil {
		entry.GID = *o.gid
	}
	return file{Path: at.Path, Entry: entry}
}
