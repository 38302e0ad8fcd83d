package account

import (
	"context"
	"fmt"
	"slices"

	"nodectl/internal/node/accounts"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Group is what a spec asks of a group.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Group struct{ Identity }

// Content implements tasks.Desired.
func (*Group) Content() []content.Digest { return nil }

// groupState is a group as it is, or is to be. Its JSON is a stored format.
type groupState struct {
	Exists bool   `json:"exists,omitempty"`
	GID    uint32 `json:"gid,omitempty"`
	// Record is empty for a group that is not in /etc/group.
	Record content.Digest `json:"record,omitempty"`

	// The rest is known of an observed state only. created is what a missing group would be.
	created *groupState
	problem error
	// primaryOf are the users that cannot do without the group, and members those that it lists.
	primaryOf, members []string
}

// groupOf returns a missing group for nil.
func groupOf(s tasks.State) *groupState {
	if known, ok := s.(*groupState); ok {
		return known
	}
	return &groupState{}
}

func (s *groupState) Same(other tasks.State) bool {
	return s.Exists == groupOf(other).Exists && s.GID == groupOf(other).GID
}

func (s *groupState) Content() []content.Digest { return rootfs.Entry{Digest: s.Record}.Content() }

func (s *groupState) View() tasks.View {
	if !s.Exists {
		return tasks.View{Absent: true}
	}
	return tasks.View{Fields: []tasks.Field{{Name: "gid", Value: decimal(s.GID)}}}
}

type groupKind struct {
	tasks.Codec[*Group, *groupState]
	node
}

// NewGroups returns the kind for groups.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func NewGroups(h *host.Host, fs *rootfs.FS) tasks.Kind {
	return &groupKind{node: node{host: h, fs: fs}}
}

func (*groupKind) Name() string { return "group" }

func (k *groupKind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	return k.observeAll(ctx, subjects, func(db *accounts.Database, subject tasks.Subject) (tasks.State, error) {
		name := subject.ID.Name()
		if found := db.Group.Find(name); found != nil {
			return &groupState{
				Exists: true, GID: found.Number(accounts.ID), Record: k.keep(groupRecord(db, name)),
				primaryOf: usersOfPrimary(db, found), members: found.List(accounts.Members),
			}, nil
		}
		want, _ := subject.Want.(*Group)
		if want == nil || want.Absent {
			return &groupState{}, nil
		}
		if elsewhere, err := db.Lookup(ctx, &db.Group, name); elsewhere != nil || err != nil {
			return &groupState{Exists: true, GID: elsewhere.Number(accounts.ID)}, err
		}
		if was := k.returning(ctx, db, tasks.Since(subject.Past)); was != nil && want.checkID(was.GID) == nil {
			return &groupState{created: was}, nil
		}
		// Files may still have the number that the group had.
		gid, err := want.chooseID(ctx, db, &db.Group, groupOf(subject.Past.Earlier()).GID, groupOf(subject.Past.Last()).GID)
		if err != nil {
			return &groupState{problem: err}, nil
		}
		created := newGroupRecord(db, name, gid)
		created.addGroup(db)
		return &groupState{created: &groupState{Exists: true, GID: gid, Record: k.keep(created)}}, nil
	})
}

// returning gives a rollback the group as it was before it was removed, with its members. It returns nil if its ID is taken.
func (k *groupKind) returning(ctx context.Context, db *accounts.Database, since []tasks.Op) *groupState {
	i := slices.IndexFunc(since, func(op tasks.Op) bool { return groupOf(op.From).Record != "" })
	if i < 0 || k.add(ctx, db, groupOf(since[i].From), false) != nil {
		return nil
	}
	return groupOf(since[i].From)
}

func groupRecord(db *accounts.Database, name string) *record {
	return &record{Public: rowIn(&db.Group, name), Secret: rowIn(&db.GShadow, name)}
}

func newGroupRecord(db *accounts.Database, name string, gid uint32) *record {
	r := &record{Public: newRow(accounts.Row{name, "x", decimal(gid), ""}, -1)}
	if db.GShadow.Exists() {
		r.Secret = newRow(accounts.Row{name, "!", "", ""}, -1)
	}
	return r
}

func (r *record) addGroup(db *accounts.Database) {
	r.Public.addTo(&db.Group)
	r.Secret.addTo(&db.GShadow)
}

func usersOfPrimary(db *accounts.Database, group accounts.Row) (users []string) {
	for _, user := range db.Passwd.Rows() {
		if user.Get(accounts.PrimaryGID) == group.Get(accounts.ID) {
			users = append(users, user[accounts.Name])
		}
	}
	return users
}

// Diff implements tasks.Desired.
func (g *Group) Diff(s tasks.Situation) (tasks.Change, error) {
	switch now := groupOf(s.Observed); {
	case now.problem != nil:
		return tasks.Change{}, now.problem
	case g.Absent && now.Exists && len(now.primaryOf) > 0 && (s.Final || len(s.Upstream) == 0):
		return tasks.Change{}, fmt.Errorf("it is the primary group of %s; remove that user, or give it another `group`", now.primaryOf[0])
	case g.Absent && now.Exists:
		return tasks.Change{Action: tasks.Delete, Reason: "it must not exist", To: &groupState{}, Deferred: len(now.primaryOf) > 0}, nil
	case g.Absent:
		return tasks.Change{}, nil
	case now.Exists:
		return tasks.Change{}, g.checkID(now.GID)
	default:
		return tasks.Change{Action: tasks.Create, Reason: "it does not exist", To: now.created, Reveals: true}, nil
	}
}

// Release removes a group that nodectl created and nobody is in, and brings back one that it removed.
func (*groupKind) Release(s tasks.Situation) (tasks.Change, error) {
	now, found := groupOf(s.Observed), groupOf(s.Past.Found())
	users := slices.DeleteFunc(slices.Concat(now.primaryOf, now.members), func(user string) bool {
		// A final observation shows what the users' releases really did.
		return !s.Final && slices.ContainsFunc(s.Upstream, func(up tasks.Upstream) bool { return up.ID == tasks.NewID("user", user) })
	})
	switch last := groupOf(s.Past.Last()); {
	case s.Past.Found() == nil || now.Exists == found.Exists || !now.Same(last):
		return tasks.Change{}, nil
	case found.Exists && found.Record != "":
		return tasks.Change{Action: tasks.Create, Reason: "it left the spec, and is put back as it was found", To: found, Reveals: true}, nil
	case found.Exists:
		return tasks.Change{}, nil
	case len(users) > 0:
		// A declared user may yet leave it in this run.
		stays := fmt.Sprintf("it stays while %s is in it; to keep it for good, run `nodectl forget %s`", users[0], s.ID)
		return tasks.Change{Retain: true, Skipped: []tasks.Skip{{Action: tasks.Delete, Reason: stays}}}, nil
	}
	return tasks.Change{Action: tasks.Delete, Reason: "it left the spec, and nodectl created it", To: found}, nil
}

func (k *groupKind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		errs[i] = k.changeTables(ctx, op, func(db *accounts.Database) error {
			if to := groupOf(op.To); to.Exists {
				return k.add(ctx, db, to, op.Want == nil)
			}
			return removeGroup(db, op.ID.Name(), groupOf(op.From).GID)
		})
	}
	return errs
}

func (k *groupKind) add(ctx context.Context, db *accounts.Database, to *groupState, comesBack bool) error {
	r, err := k.load(ctx, to.Record)
	if err == nil {
		err = mayAdd(&db.Group, r.Public, comesBack)
	}
	if err == nil {
		r.addGroup(db)
	}
	return err
}

// removeGroup leaves a group of the same name alone if it has another ID, since that one is somebody else's.
func removeGroup(db *accounts.Database, name string, gid uint32) error {
	group := db.Group.Find(name)
	if group != nil && group.Number(accounts.ID) != gid {
		return nil
	}
	if users := usersOfPrimary(db, group); group != nil && len(users) > 0 {
		return fmt.Errorf("cannot remove the group %s: it is the primary group of %s", name, users[0])
	}
	db.Group.Delete(name)
	db.GShadow.Delete(name)
	return nil
}
