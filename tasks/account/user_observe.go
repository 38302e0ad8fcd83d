package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"nodectl/internal/node/accounts"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

func (k *userKind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	return k.observeAll(ctx, subjects, func(db *accounts.Database, subject tasks.Subject) (tasks.State, error) {
		o := &observer{userKind: k, Subject: subject, db: db, name: subject.ID.Name(), now: &userState{}}
		o.want, _ = subject.Want.(*User)
		return o.now, o.run(ctx)
	})
}

// observer looks at one user.
type observer struct {
	*userKind
	tasks.Subject
	db   *accounts.Database
	name string
	// want is nil in a release.
	want *User
	// row is the user's line of passwd, or what stands for it.
	row accounts.Row
	now *userState
}

func (o *observer) run(ctx context.Context) (err error) {
	if o.row = o.db.Passwd.Find(o.name); o.row != nil {
		o.noteAccount()
	} else if o.isWanted() || userOf(o.Past.Last()).Exists && userOf(o.Past.Last()).Record == "" {
		if o.row, err = o.db.Lookup(ctx, &o.db.Passwd, o.name); err != nil {
			return err
		}
	}
	now := o.now
	now.Exists, now.UID, now.GID = o.row != nil, o.row.Number(accounts.ID), o.row.Number(accounts.PrimaryGID)
	now.plan.to = &userState{Exists: now.Exists, UID: now.UID, GID: now.GID, Record: now.Record, OwnGroup: now.OwnGroup}
	now.System = userOf(o.Past.Last()).System
	var wanted settings
	if o.isWanted() {
		now.plan.to.System = o.want.System
		if wanted, err = o.wantedSettings(ctx); err != nil {
			return err
		}
	}
	if err := o.giveBack(ctx, wanted); err != nil {
		return err
	}
	for _, part := range wanted {
		value, err := o.value(ctx, part.Key)
		if err != nil {
			return err
		}
		if now.Exists && now.Record == "" && value != part.Value && part.Key.Field != membership && !part.Key.isOnDisk() {
			now.plan.problem = fmt.Errorf("cannot change its %s: the user is not in /etc/passwd, but comes with the system or from a directory", part.Key)
		}
		now.Settings, now.plan.to.Settings = append(now.Settings, parts.Part[setting]{Key: part.Key, Value: value}), append(now.plan.to.Settings, part)
	}
	return nil
}

func (o *observer) isWanted() bool { return o.want != nil && !o.want.Absent }

// noteAccount records the user as a whole, in case it is to be removed.
func (o *observer) noteAccount() {
	r := &record{Public: rowIn(&o.db.Passwd, o.name), Secret: rowIn(&o.db.Shadow, o.name)}
	r.MemberOf, r.AdminOf = listing(&o.db.Group, accounts.Members, o.name), listing(&o.db.GShadow, accounts.Admins, o.name)
	// Like userdel, nodectl takes a group of the user's name for the user's own, unless it knows better.
	last, group := userOf(o.Past.Last()), o.db.Group.Find(o.name)
	madeWithout := last.Exists && !last.OwnGroup && !userOf(o.Past.Found()).Exists
	if group != nil && group.Get(accounts.ID) == o.row.Get(accounts.PrimaryGID) && !madeWithout {
		r.OwnGroup, o.now.OwnGroup = groupRecord(o.db, o.name), true
	}
	o.now.Record = o.keep(r)
}

func listing(t *accounts.Table, column int, user string) (groups []string) {
	for _, group := range t.Rows() {
		if slices.Contains(group.List(column), user) {
			groups = append(groups, group[accounts.Name])
		}
	}
	return groups
}

func (o *observer) giveBack(ctx context.Context, wanted settings) error {
	history := historyOf(o.Past)
	for _, left := range history.ToGiveBack(wanted) {
		// A user that nodectl created has no earlier shell or password to go back to.
		isColumn := !left.Key.isOnDisk() && left.Key.Field != membership
		if found, _ := history.Found.Get(left.Key); !o.now.Exists || isColumn && found == "" && left.Key.Field != comment {
			continue
		}
		value, err := o.value(ctx, left.Key)
		if err != nil {
			return err
		}
		if from, to, ok := history.GiveBack(left, value); ok {
			o.now.Settings, o.now.plan.to.Settings = append(o.now.Settings, from), append(o.now.plan.to.Settings, to)
		} else {
			o.now.plan.warnings = append(o.now.plan.warnings, fmt.Sprintf("its %s is left as it is: it has changed since nodectl set it", left.Key))
		}
	}
	return nil
}

// wantedSettings lists what the spec asks for. For a missing user it also plans the account.
func (o *observer) wantedSettings(ctx context.Context) (wanted settings, err error) {
	want, plan := o.want, &o.now.plan
	add := func(s setting, value string) {
		if value != "" && !wanted.Has(s) {
			wanted = append(wanted, parts.Part[setting]{Key: s, Value: value})
		}
	}
	if want.Group != "" {
		group, err := o.findGroup(ctx, want.Group)
		if err != nil {
			return nil, err
		}
		plan.to.GID = group.Number(accounts.ID)
		add(setting{Field: primaryGroup}, cmp.Or(group.Get(accounts.ID), want.Group))
	}
	if want.Comment != nil {
		wanted = append(wanted, parts.Part[setting]{Key: setting{Field: comment}, Value: *want.Comment})
	}
	add(setting{Field: homePath}, want.Home)
	add(setting{Field: shell}, want.Shell)
	add(setting{Field: password}, string(want.Password))
	for _, name := range want.Groups {
		group, err := o.findGroup(ctx, name)
		if err != nil {
			return nil, err
		}
		if name = cmp.Or(group.Get(accounts.Name), name); group != nil && o.db.Group.Find(name) == nil {
			plan.problem = fmt.Errorf("cannot add it to the group %s, which is not in /etc/group; add the line of `getent group %[1]s` there with an edit", name)
		}
		add(setting{Field: membership, Item: name}, present)
	}
	home := cmp.Or(want.Home, o.row.Get(accounts.Home))
	if o.now.Exists {
		plan.problem = cmp.Or(plan.problem, want.checkID(o.now.UID))
	} else if row := o.planReturn(ctx); row != nil {
		home = cmp.Or(want.Home, row.Get(accounts.Home))
	} else if home, err = o.planAccount(ctx); err != nil {
		plan.problem = err
	}
	for _, s := range o.settingsInHome(home) {
		add(s, present)
	}
	return wanted, nil
}

// findGroup returns nil for a group that does not exist, and notes that.
func (o *observer) findGroup(ctx context.Context, name string) (accounts.Row, error) {
	if name == o.name && !o.now.Exists && o.want.Group == "" {
		return nil, nil
	}
	group, err := o.db.Lookup(ctx, &o.db.Group, name)
	if group == nil && err == nil {
		o.now.plan.missing = fmt.Errorf("the group %s does not exist", name)
	}
	return group, err
}

// noHomes are what system users have in place of a home.
var noHomes = []string{"", "/", "/nonexistent", "/dev/null"}

func (o *observer) settingsInHome(home string) (all []setting) {
	want := o.want
	if slices.Contains(noHomes, home) {
		if len(want.Keys) > 0 {
			o.now.plan.problem = cmp.Or(o.now.plan.problem, errors.New("it has no home folder to keep SSH keys in; give `home`"))
		}
		return nil
	}
	folder := setting{Field: homeFolder, Path: path.Clean(home)}
	madeEarlier := userOf(o.Past.Last()).Settings.Owned().Has(folder) || userOf(o.Past.Earlier()).Settings.Owned().Has(folder)
	isNew := !o.now.Exists && !o.now.plan.returns
	if len(want.Keys) > 0 || !want.NoHome && (want.Home != "" || isNew || madeEarlier) {
		all = append(all, folder)
	}
	keys := path.Join(home, ".ssh/authorized_keys")
	if len(want.Keys) > 0 {
		all = append(all, setting{Field: keysFolder, Path: path.Dir(keys)}, setting{Field: keysFile, Path: keys})
	}
	for _, key := range want.Keys {
		all = append(all, setting{Field: sshKey, Item: key, Path: keys})
	}
	return all
}

// columnOf returns where a field is in passwd.
func columnOf(f field) int {
	switch f {
	case primaryGroup:
		return accounts.PrimaryGID
	case comment:
		return accounts.Comment
	case homePath:
		return accounts.Home
	case shell:
		return accounts.Shell
	default:
		return accounts.Password
	}
}

// value returns how a setting is now.
func (o *observer) value(ctx context.Context, s setting) (string, error) {
	var has bool
	var err error
	switch {
	case s.isOnDisk():
		has, err = o.isInHome(ctx, s)
	case !o.now.Exists:
	case s.Field == membership:
		has = slices.Contains(o.db.Group.Find(s.Item).List(accounts.Members), o.name)
	case s.Field == password && o.db.Shadow.Err != nil:
		err = o.db.Shadow.Err
	case s.Field == password:
		hash := o.row.Get(accounts.Password)
		if shadow := o.db.Shadow.Find(o.name); shadow != nil {
			hash = shadow.Get(accounts.Password)
		}
		return string(o.host.Content.Add([]byte(hash))), nil
	default:
		return o.row.Get(columnOf(s.Field)), nil
	}
	if has {
		return present, err
	}
	return "", err
}
