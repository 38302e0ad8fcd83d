// Package account has the kinds of task for users and groups.
//
// A task changes only its own rows of the account files, under the lock that the
// system's tools take. So an undo takes back one account, and leaves all others alone.
package account

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"nodectl/internal/node/accounts"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// node is what both kinds work on.
type node struct {
	host *host.Host
	fs   *rootfs.FS
}

// record is all that the files say of one account, so that it can come back after it was
// removed. It has hashes, and so is kept as content. Its JSON is a stored format.
type record struct {
	// Public is the row of passwd or group, and Secret that of shadow or gshadow.
	Public row `json:"public"`
	Secret row `json:"secret,omitzero"`
	// OwnGroup is the group that comes and goes with a user.
	OwnGroup *record `json:"ownGroup,omitempty"`
	// MemberOf and AdminOf are the groups that list a user.
	MemberOf []string `json:"memberOf,omitempty"`
	AdminOf  []string `json:"adminOf,omitempty"`
}

// row is a line of a table. Its columns are bytes, since old files are not in UTF-8.
type row struct {
	Columns [][]byte `json:"columns"`
	// Line is -1 for a new row.
	Line int `json:"line"`
}

func newRow(columns accounts.Row, line int) row {
	r := row{Line: line}
	for _, column := range columns {
		r.Columns = append(r.Columns, []byte(column))
	}
	return r
}

func rowIn(t *accounts.Table, name string) row { return newRow(t.Find(name), t.Index(name)) }

func (r row) text() (columns accounts.Row) {
	for _, column := range r.Columns {
		columns = append(columns, string(column))
	}
	return columns
}

// addTo leaves a row alone that is there already.
func (r row) addTo(t *accounts.Table) {
	if columns := r.text(); columns != nil && t.Find(columns[accounts.Name]) == nil {
		t.Put(columns, r.Line)
	}
}

func (n *node) keep(r *record) content.Digest {
	data, _ := json.Marshal(r) // Bytes, numbers and strings always encode.
	return n.host.Content.Add(data)
}

func (n *node) load(ctx context.Context, digest content.Digest) (*record, error) {
	var r record
	data, err := n.host.Content.Read(ctx, digest, 1<<20)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the stored account: %w", err)
	}
	return &r, nil
}

// observeAll gives all subjects one database. They add their new accounts to it, so that no two get the same ID.
func (n *node) observeAll(ctx context.Context, subjects []tasks.Subject, observe func(*accounts.Database, tasks.Subject) (tasks.State, error)) []tasks.Observation {
	observations := make([]tasks.Observation, len(subjects))
	db, err := accounts.Read(ctx, n.host, n.fs)
	for i, subject := range subjects {
		if observations[i].Err = err; err == nil {
			observations[i].State, observations[i].Err = observe(db, subject)
		}
	}
	return observations
}

// changeTables reads the tables under their lock, has them changed, and writes them.
func (n *node) changeTables(ctx context.Context, op tasks.Op, change func(*accounts.Database) error) error {
	unlock, err := accounts.Lock(ctx, n.host, n.fs)
	if err != nil {
		return err
	}
	defer unlock()
	db, err := accounts.Read(ctx, n.host, n.fs)
	if err == nil {
		err = change(db)
	}
	if err == nil {
		err = db.Write(ctx, string(op.ID))
	}
	if errors.Is(err, rootfs.ErrUnexpected) && op.Want != nil {
		return fmt.Errorf("%w: %w", tasks.ErrStale, err)
	}
	return err
}

// mayAdd refuses a row whose name or ID another account has taken since the plan.
func mayAdd(t *accounts.Table, r row, mayShareID bool) error {
	name, id := r.text()[accounts.Name], r.text().Get(accounts.ID)
	if same := t.Find(name); same != nil && same.Get(accounts.ID) != id {
		return fmt.Errorf("%s exists with the ID %s: %w", name, same.Get(accounts.ID), rootfs.ErrUnexpected)
	}
	if other := t.FindBy(accounts.ID, id); t.Find(name) == nil && other != nil && !mayShareID {
		return fmt.Errorf("%s now has the ID %s: %w", other[accounts.Name], id, rootfs.ErrUnexpected)
	}
	return nil
}

// Identity is what users and groups are both declared with.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Identity struct {
	Absent bool    `json:"absent,omitempty"`
	ID     *uint32 `json:"id,omitempty"`
	System bool    `json:"system,omitempty"`
	// Reserved are the IDs that other entries of the spec name. None of them is chosen for this one.
	Reserved []uint32 `json:"reserved,omitempty"`
}

// chooseID returns the ID of a new account. Preferred ones are taken if they are free.
func (i *Identity) chooseID(ctx context.Context, db *accounts.Database, t *accounts.Table, preferred ...uint32) (uint32, error) {
	if i.ID != nil {
		taken, err := db.Lookup(ctx, t, decimal(*i.ID))
		if taken != nil {
			return 0, fmt.Errorf("the ID %d is taken by %s; choose another, or leave it out", *i.ID, taken[accounts.Name])
		}
		return *i.ID, err
	}
	for _, id := range preferred {
		if taken, err := db.Lookup(ctx, t, decimal(id)); taken == nil && id != 0 && !slices.Contains(i.Reserved, id) {
			return id, err
		}
	}
	return db.FreeID(ctx, t, i.System, i.Reserved)
}

// checkID refuses to renumber an account.
func (i *Identity) checkID(has uint32) error {
	if i.ID != nil && *i.ID != has {
		return fmt.Errorf("it has the ID %d, not %d, and its files would keep the old number; declare %[1]d, or renumber it by hand", has, *i.ID)
	}
	return nil
}

func decimal(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
