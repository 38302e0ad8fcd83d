// Package accounts reads and writes a node's passwd, shadow, group and gshadow, row by row.
// It starts no process to do so, and so works under --root as on a running system.
package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
)

// The columns that nodectl uses. Name and Password are the first two of every table.
const (
	Name     = 0
	Password = 1

	// ID is the UID in passwd, and the GID in group.
	ID = 2

	PrimaryGID = 3
	Comment    = 4
	Home       = 5
	Shell      = 6

	// Admins is a column of gshadow, and Members of group and gshadow.
	Admins  = 2
	Members = 3
)

// Row is a line of a table. It is nil where there is none.
type Row []string

// Get returns a column, or nothing if the row is too short.
func (r Row) Get(column int) string {
	if column < len(r) {
		return r[column]
	}
	return ""
}

// With returns a copy in which a column has another value.
func (r Row) With(column int, value string) Row {
	changed := append(slices.Clone(r), make(Row, max(column+1-len(r), 0))...)
	changed[column] = value
	return changed
}

// Number returns a column that holds an ID.
func (r Row) Number(column int) uint32 {
	number, _ := strconv.ParseUint(r.Get(column), 10, 32)
	return uint32(number)
}

// List returns a column that holds names with commas.
func (r Row) List(column int) []string {
	return strings.FieldsFunc(r.Get(column), func(c rune) bool { return c == ',' })
}

// Table is one of the four files. Lines that it is not asked about stay as they are.
type Table struct {
	path string
	// found is the file as it was read, and text what it held.
	found rootfs.Entry
	text  string
	rows  []Row
	// Err says why the table cannot be read. Only root can read the shadow files.
	Err error
}

// Exists reports whether the node has the file.
func (t *Table) Exists() bool { return t.found.Exists() || t.Err != nil || len(t.rows) > 0 }

// Rows returns all lines. The caller must not change them.
func (t *Table) Rows() []Row { return t.rows }

// Index returns the line of a name, or -1. As in libc, the first one counts.
func (t *Table) Index(name string) int { return t.indexBy(Name, name) }

func (t *Table) indexBy(column int, value string) int {
	return slices.IndexFunc(t.rows, func(row Row) bool {
		return len(row) > 1 && row.Get(column) == value && !strings.HasPrefix(row[Name], "#")
	})
}

// Find returns the row of a name, or nil.
func (t *Table) Find(name string) Row { return t.FindBy(Name, name) }

// FindBy returns the first row that has a value in a column, or nil.
func (t *Table) FindBy(column int, value string) Row {
	if i := t.indexBy(column, value); i >= 0 {
		return t.rows[i]
	}
	return nil
}

// Put replaces the row of the same name. A new one goes to a line, or with -1 to the end but before any NIS entry.
func (t *Table) Put(row Row, line int) {
	if i := t.Index(row[Name]); i >= 0 {
		t.rows[i] = row
		return
	}
	end := slices.IndexFunc(t.rows, func(row Row) bool { return strings.HasPrefix(row[Name], "+") })
	if end < 0 {
		end = len(t.rows)
	}
	if line < 0 || line > end {
		line = end
	}
	t.rows = slices.Insert(t.rows, line, row)
}

// Delete removes the row of a name, if there is one.
func (t *Table) Delete(name string) {
	if i := t.Index(name); i >= 0 {
		t.rows = slices.Delete(t.rows, i, i+1)
	}
}

// SetListed adds a name to a list column of a row, or takes it out.
func (t *Table) SetListed(owner string, column int, name string, listed bool) {
	row := t.Find(owner)
	names := row.List(column)
	if row == nil || slices.Contains(names, name) == listed {
		return
	}
	if names = slices.DeleteFunc(names, func(other string) bool { return other == name }); listed {
		names = append(names, name)
	}
	t.Put(row.With(column, strings.Join(names, ",")), -1)
}

func (t *Table) String() string {
	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(strings.Join(row, ":") + "\n")
	}
	return text.String()
}

func parse(text string) (rows []Row) {
	for line := range strings.Lines(text) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	return rows
}

// Database is the four tables.
type Database struct {
	Passwd, Shadow, Group, GShadow Table

	host *host.Host
	fs   *rootfs.FS
}

// tables are in the order of writing: a user appears last, once all that it needs is there.
func (db *Database) tables() []*Table {
	return []*Table{&db.GShadow, &db.Group, &db.Shadow, &db.Passwd}
}

// Read reads the tables. A missing one is empty.
func Read(ctx context.Context, h *host.Host, files *rootfs.FS) (*Database, error) {
	db := &Database{
		Passwd: Table{path: "/etc/passwd"}, Shadow: Table{path: "/etc/shadow"}, Group: Table{path: "/etc/group"}, GShadow: Table{path: "/etc/gshadow"},
		host: h, fs: files,
	}
	for _, t := range db.tables() {
		seen := files.ObserveAll(ctx, []rootfs.Query{{Path: t.path}})[0]
		var data []byte
		switch {
		case seen.Err == nil && seen.Type == rootfs.File:
			data, seen.Err = files.ReadFile(t.path)
		case seen.Err == nil && seen.Exists():
			seen.Err = fmt.Errorf("cannot manage accounts: %s is %s", t.path, seen.Type.Noun())
		}
		t.found, t.text, t.rows, t.Err = seen.Entry, string(data), parse(string(data)), seen.Err
		if isSecret := t == &db.Shadow || t == &db.GShadow; t.Err != nil && (!isSecret || !errors.Is(t.Err, fs.ErrPermission)) {
			return nil, t.Err
		}
	}
	return db, nil
}

// UsesShadow reports whether passwords are kept in /etc/shadow. In a root with no accounts yet, they will be.
func (db *Database) UsesShadow() bool { return db.Shadow.Exists() || !db.Passwd.found.Exists() }

// Write makes the tables durable as they are now. The caller holds the Lock.
func (db *Database) Write(ctx context.Context, task string) error {
	var writes []rootfs.Write
	for _, t := range db.tables() {
		if t.Err != nil {
			return t.Err
		}
		to, text := t.found, t.String()
		if !to.Exists() && text == "" {
			continue
		}
		if !to.Exists() {
			to = rootfs.Entry{Type: rootfs.File, Mode: 0o644}
			if to.UID, to.GID = rootfs.Self(); t == &db.Shadow {
				to.Mode = 0o600
			}
		}
		// A table that is unchanged is still synced, since an interrupted run may have written it.
		if text != t.text && text != t.text+"\n" {
			to.Digest = db.host.Content.Add([]byte(text))
		}
		writes = append(writes, rootfs.Write{
			Path: t.path, To: to, Group: task, Shared: t.found.Exists(),
			Expect: rootfs.Expectation{Absent: !t.found.Exists(), Digest: t.found.Digest},
		})
	}
	return cmp.Or(db.fs.Apply(ctx, writes)...)
}
