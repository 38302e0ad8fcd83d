package account

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/accounts"
	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// This file plans the account of a user that does not exist.

// planReturn brings back, in a rollback, the account as it was before it was removed: with its password
// and its groups. It returns the line of passwd, or nil if there is none or its IDs are taken by now.
func (o *observer) planReturn(ctx context.Context) accounts.Row {
	since := tasks.Since(o.Past)
	i := slices.IndexFunc(since, func(op tasks.Op) bool { return userOf(op.From).Record != "" })
	if i < 0 {
		return nil
	}
	was, to := userOf(since[i].From), o.now.plan.to
	r, err := o.load(ctx, was.Record)
	if err == nil {
		err = cmp.Or(o.want.checkID(was.UID), r.mayAddUser(o.db, false))
	}
	if err != nil {
		o.now.plan.warnings = append(o.now.plan.warnings, "it is made anew, without its earlier password and groups: "+err.Error())
		return nil
	}
	r.addUser(o.db)
	to.Exists, to.UID, to.Record, to.OwnGroup = true, was.UID, was.Record, was.OwnGroup
	if o.want.Group == "" {
		to.GID = was.GID
	}
	o.now.plan.returns = true
	return r.Public.text()
}

// planAccount makes up the rows of a new user as useradd would, and returns its home.
func (o *observer) planAccount(ctx context.Context) (home string, err error) {
	db, want, to, defaults := o.db, o.want, o.now.plan.to, o.db.Defaults()
	home, login := path.Join(defaults.Text("HOME", "/home"), o.name), defaults.Text("SHELL", "/bin/sh")
	if want.System {
		home, login = "/nonexistent", "/usr/sbin/nologin"
	}
	home = cmp.Or(want.Home, home)
	// Files may still have the number that the user had, and a home that stayed shows which that was.
	earlier, last := userOf(o.Past.Earlier()), userOf(o.Past.Last())
	leftover := o.look(ctx, home, true)
	if self, _ := rootfs.Self(); leftover.UID == self {
		leftover.UID = 0
	}
	identity := want.Identity
	if identity.ID == nil {
		isOwn := func(uid uint32) bool { return uid == earlier.UID || uid == last.UID || uid == leftover.UID }
		identity.Reserved = slices.Concat(identity.Reserved, slices.DeleteFunc(o.ownersOfHomes(ctx, defaults.Text("HOME", "/home")), isOwn))
	}
	if to.UID, err = identity.chooseID(ctx, db, &db.Passwd, earlier.UID, last.UID, leftover.UID); err != nil {
		return home, err
	}
	r := &record{}
	if want.Group == "" {
		if r.OwnGroup, err = o.planOwnGroup(ctx, earlier.GID, last.GID, to.UID); err != nil {
			return home, err
		}
	}
	// A star allows no password, and unlike an exclamation mark it does not keep sshd from accepting a key.
	r.Public = newRow(accounts.Row{o.name, "*", decimal(to.UID), decimal(to.GID), "", home, cmp.Or(want.Shell, login)}, -1)
	if db.UsesShadow() {
		aging := accounts.Row{defaults.Text("PASS_MIN_DAYS", ""), defaults.Text("PASS_MAX_DAYS", ""), defaults.Text("PASS_WARN_AGE", "")}
		if want.System {
			aging = accounts.Row{"", "", ""}
		}
		today := fmt.Sprint(o.host.Now().Unix() / (24 * 60 * 60))
		r.Public, r.Secret = newRow(r.Public.text().With(accounts.Password, "x"), -1), newRow(slices.Concat(accounts.Row{o.name, "*", today}, aging, accounts.Row{"", "", ""}), -1)
	}
	r.addUser(db)
	to.Exists, to.Record, to.OwnGroup = true, o.keep(r), r.OwnGroup != nil
	return home, nil
}

// planOwnGroup returns nil if a group of the user's name exists already.
func (o *observer) planOwnGroup(ctx context.Context, preferred ...uint32) (*record, error) {
	to := o.now.plan.to
	existing, err := o.db.Lookup(ctx, &o.db.Group, o.name)
	if existing != nil && !o.want.GroupDeclared && !slices.Contains(preferred, existing.Number(accounts.ID)) {
		o.now.plan.warnings = append(o.now.plan.warnings, fmt.Sprintf("it joins the group %s, which exists, and gains that group's rights; say `group: %[1]s` if that is meant", o.name))
	}
	if to.GID = existing.Number(accounts.ID); existing != nil || err != nil {
		return nil, err
	}
	group := Identity{System: o.want.System, Reserved: slices.DeleteFunc(slices.Clone(o.want.Reserved), func(id uint32) bool { return id == to.UID })}
	to.GID, err = group.chooseID(ctx, o.db, &o.db.Group, preferred...)
	return newGroupRecord(o.db, o.name, to.GID), err
}

// ownersOfHomes returns the UIDs that own a home folder. One that stayed must not go to a new user with its UID.
func (o *observer) ownersOfHomes(ctx context.Context, base string) (uids []uint32) {
	names, _ := o.fs.List(base) // A folder that cannot be read protects nothing.
	for _, name := range names {
		if name != o.name {
			uids = append(uids, o.look(ctx, path.Join(base, name), true).UID)
		}
	}
	return uids
}
