package account

import (
	"context"
	"fmt"
	"slices"

	"nodectl/internal/node/accounts"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

func (k *userKind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		errs[i] = k.apply(ctx, op)
	}
	return errs
}

// apply takes keys away before it changes the account, and adds keys after that.
func (k *userKind) apply(ctx context.Context, op tasks.Op) error {
	from, to := userOf(op.From), userOf(op.To)
	home := &homeWriter{node: &k.node, task: op.ID, owner: to, before: from.Settings}
	if !to.Exists {
		home.owner = from
	}
	if err := home.remove(ctx, to.Settings); err != nil {
		return err
	}
	err := k.changeTables(ctx, op, func(db *accounts.Database) error {
		if home.mode = db.Defaults().HomeMode(); !to.Exists {
			removeUser(db, op.ID.Name(), from)
			return nil
		}
		return k.setUser(ctx, db, op)
	})
	if crash.Point("account changed"); err != nil || !to.Exists {
		return err
	}
	return home.add(ctx, to.Settings)
}

func (k *userKind) setUser(ctx context.Context, db *accounts.Database, op tasks.Op) error {
	name, from, to := op.ID.Name(), userOf(op.From), userOf(op.To)
	switch {
	case !from.Exists:
		r, err := k.load(ctx, to.Record)
		if err == nil {
			err = r.mayAddUser(db, op.Want == nil)
		}
		if err != nil {
			return err
		}
		r.addUser(db)
	case from.Record != "" && db.Passwd.Find(name) == nil:
		return fmt.Errorf("the user is gone: %w", rootfs.ErrUnexpected)
	}
	for _, part := range to.Settings {
		if err := k.set(ctx, db, name, part.Key, part.Value); err != nil {
			return err
		}
	}
	return nil
}

func (r *record) mayAddUser(db *accounts.Database, mayShareID bool) error {
	if err := mayAdd(&db.Passwd, r.Public, mayShareID); err != nil || r.OwnGroup == nil {
		return err
	}
	return mayAdd(&db.Group, r.OwnGroup.Public, mayShareID)
}

func (r *record) addUser(db *accounts.Database) {
	if r.OwnGroup != nil {
		r.OwnGroup.addGroup(db)
	}
	name := r.Public.text()[accounts.Name]
	r.Public.addTo(&db.Passwd)
	r.Secret.addTo(&db.Shadow)
	for _, group := range r.MemberOf {
		setMember(db, group, name, true)
	}
	for _, group := range r.AdminOf {
		db.GShadow.SetListed(group, accounts.Admins, name, true)
	}
}

func setMember(db *accounts.Database, group, user string, member bool) {
	db.Group.SetListed(group, accounts.Members, user, member)
	db.GShadow.SetListed(group, accounts.Members, user, member)
}

func (k *userKind) set(ctx context.Context, db *accounts.Database, name string, s setting, value string) error {
	table := &db.Passwd
	switch {
	case s.Field == membership && value != "" && db.Group.Find(s.Item) == nil:
		return fmt.Errorf("the group %s is gone: %w", s.Item, rootfs.ErrUnexpected)
	case s.Field == membership:
		setMember(db, s.Item, name, value != "")
		return nil
	case s.isOnDisk() || table.Find(name) == nil:
		return nil
	case s.Field == password:
		hash, err := k.host.Content.Read(ctx, content.Digest(value), 1<<16)
		if err != nil {
			return err
		}
		if value = string(hash); db.Shadow.Find(name) != nil {
			table = &db.Shadow
		} else if db.Shadow.Exists() && table.Find(name).Get(accounts.Password) == "x" {
			// The hash must not go into a file that all may read.
			table = &db.Shadow
			table.Put(accounts.Row{name, "", "", "", "", "", "", "", ""}, -1)
		}
	}
	table.Put(table.Find(name).With(columnOf(s.Field), value), -1)
	return nil
}

// removeUser leaves a user of the same name alone if it has another ID, since that one is somebody else's.
func removeUser(db *accounts.Database, name string, was *userState) {
	if user := db.Passwd.Find(name); user != nil && user.Number(accounts.ID) != was.UID {
		return
	}
	db.Passwd.Delete(name)
	db.Shadow.Delete(name)
	for _, group := range slices.Concat(listing(&db.Group, accounts.Members, name), listing(&db.GShadow, accounts.Members, name)) {
		setMember(db, group, name, false)
	}
	for _, group := range listing(&db.GShadow, accounts.Admins, name) {
		db.GShadow.SetListed(group, accounts.Admins, name, false)
	}
	if was.OwnGroup && len(db.Group.Find(name).List(accounts.Members)) == 0 {
		// It stays if it has become another user's primary group.
		_ = removeGroup(db, name, was.GID)
	}
}
