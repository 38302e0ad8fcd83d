// Package owner works out whom a file is to belong to. Every kind that writes
// files uses it, so that they all treat `owner` and `group` alike.
package owner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

// IDs are the numbers of a user and a group.
type IDs struct{ UID, GID uint32 }

// Lookup is what the node says about a declared user and group. A kind makes it
// in Observe, and calls Decide in its diff.
type Lookup struct {
	// Self is the running user and group, which a new file gets unless others are declared.
	Self IDs

	user, group account
	// privileged means that this process can give a file to the declared user and group.
	privileged bool
}

// account is a declared user or group. Its name is empty if none is declared.
type account struct {
	name string
	id   uint32
	err  error
}

// LookUp finds a user and a group by name or number. Either may be empty.
func LookUp(ctx context.Context, owners *rootfs.Owners, user, group string) Lookup {
	l := Lookup{user: account{name: user}, group: account{name: group}}
	l.Self.UID, l.Self.GID = owners.Self()
	if user == "" && group == "" {
		return l
	}
	if user != "" {
		l.user.id, l.user.err = owners.User(ctx, user)
	}
	if group != "" {
		l.group.id, l.group.err = owners.Group(ctx, group)
	}
	ids := l.Declared(l.Self)
	l.privileged = l.Self.UID == 0 || !l.Missing() && rootfs.CanOwn(ids.UID, ids.GID)
	return l
}

// Declared returns current with the declared user and group in place, as far as they exist.
func (l Lookup) Declared(current IDs) IDs {
	return IDs{UID: l.user.idOr(current.UID), GID: l.group.idOr(current.GID)}
}

// Missing reports whether the declared user or group does not exist.
func (l Lookup) Missing() bool { return l.user.missing() || l.group.missing() }

// Cause says which of the user and the group does not exist.
func (l Lookup) Cause() string {
	var causes []string
	for _, a := range []account{l.user, l.group} {
		if a.missing() {
			causes = append(causes, a.err.Error())
		}
	}
	return strings.Join(causes, ", and ")
}

// Skip returns the report of a change of owner that is left out.
func (l Lookup) Skip(why string) []tasks.Skip {
	name := l.user.name
	if l.group.name != "" {
		name += ":" + l.group.name
	}
	return []tasks.Skip{{Action: tasks.Update, Reason: "chown to " + name + " " + why}}
}

// Decision says whom a file is to belong to.
type Decision struct {
	IDs
	// Skipped reports a change of owner that needs root. IDs are then unchanged.
	Skipped []tasks.Skip
	// Wait is the reason to defer the change: an earlier step may still create the user or the group.
	Wait string
	// Pending is set together with Wait. It is USER:GROUP, with a name for what has no number yet.
	Pending string
}

// Decide returns the owner for a file that would otherwise belong to current. It is pure.
func (l Lookup) Decide(s tasks.Situation, current IDs) (Decision, error) {
	if err := cmp.Or(l.user.failure(), l.group.failure()); err != nil {
		return Decision{}, err
	}
	declared := l.Declared(current)
	switch {
	case !l.Missing() && declared == current:
		return Decision{IDs: current}, nil
	case s.Offline && !l.privileged:
		return Decision{IDs: current, Skipped: l.Skip("needs root")}, nil
	case !l.Missing():
		return Decision{IDs: declared}, nil
	case s.Final:
		return Decision{}, fmt.Errorf("%s; create it first, as with a `once` unit, or give its number", l.Cause())
	}
	return Decision{
		IDs:     declared,
		Wait:    strings.ReplaceAll(l.Cause(), rootfs.ErrUnknownOwner.Error(), rootfs.ErrUnknownOwner.Error()+" yet"),
		Pending: l.user.label(declared.UID) + ":" + l.group.label(declared.GID),
	}, nil
}

func (a account) missing() bool { return errors.Is(a.err, rootfs.ErrUnknownOwner) }

// failure is the error of a look-up that could not tell whether the account exists.
func (a account) failure() error {
	if a.missing() {
		return nil
	}
	return a.err
}

func (a account) idOr(current uint32) uint32 {
	if a.name == "" || a.err != nil {
		return current
	}
	return a.id
}

func (a account) label(id uint32) string {
	if a.missing() {
		return a.name
	}
	return strconv.FormatUint(uint64(id), 10)
}
