package compile

import (
	"cmp"
	"context"
	"path"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/tasks"
	"nodectl/tasks/account"
)

// reservedIDs returns the numbers that the spec names. A user's own group is given the user's, if it can be.
func (c *compiler) reservedIDs() (uids, gids []uint32) {
	for _, user := range c.spec.Users {
		if user.UID != nil {
			c.refuseTwice(user.At, "uid", *user.UID, uids)
			uids = append(uids, *user.UID)
		}
	}
	for _, group := range c.spec.Groups {
		if group.GID != nil {
			c.refuseTwice(group.At, "gid", *group.GID, gids)
			gids = append(gids, *group.GID)
		}
	}
	return uids, gids
}

func (c *compiler) refuseTwice(at spec.Position, key string, id uint32, earlier []uint32) {
	if slices.Contains(earlier, id) {
		c.fail(at.Of(key).Errorf("%s: %d is taken by another entry of the spec; choose another", key, id))
	}
}

// accounts declares both groups and users, since neither may be given a number that the other names.
func (c *compiler) accounts(context.Context) {
	uids, gids := c.reservedIDs()
	identity := func(state string, id *uint32, system bool) account.Identity {
		i := account.Identity{Absent: state == "absent", ID: id, System: system}
		if id == nil && !i.Absent {
			i.Reserved = slices.Concat(uids, gids)
		}
		return i
	}
	for _, declared := range c.spec.Groups {
		want := &account.Group{Identity: identity(declared.State, declared.GID, declared.System)}
		c.addAccount(declared.Entry, declared.Triggers, tasks.NewID("group", declared.Name), want, want.Absent)
	}
	for _, declared := range c.spec.Users {
		want := &account.User{
			Identity: identity(declared.State, declared.UID, declared.System), Group: declared.Group, Groups: declared.Groups, Comment: declared.Comment,
			Home: declared.Home, NoHome: declared.CreateHome != nil && !*declared.CreateHome, Shell: declared.Shell, Keys: declared.SSHAuthorizedKeys,
		}
		want.GroupDeclared = c.byID[tasks.NewID("group", declared.Name)] != nil
		if declared.PasswordHash != "" {
			want.Password = c.host.Content.Add([]byte(declared.PasswordHash))
		}
		e := c.addAccount(declared.Entry, declared.Triggers, tasks.NewID("user", declared.Name), want, want.Absent)
		// The folder above the home, and the rules for new users, may be the spec's.
		e.reads = []string{path.Dir(homeOf(&declared)), "/etc/login.defs", "/etc/default/useradd"}
	}
}

func (c *compiler) addAccount(declared spec.Entry, triggers spec.Triggers, id tasks.ID, want tasks.Desired, absent bool) *entry {
	e := c.add(declared.At, id, want)
	e.link(declared, absent)
	e.trigger(triggers)
	return e
}

// homeOf guesses where the spec does not say. It only serves to order tasks.
func homeOf(user *spec.User) string {
	if user.Name == "root" {
		return cmp.Or(user.Home, "/root")
	}
	return cmp.Or(user.Home, "/home/"+user.Name)
}

// linkAccounts puts groups before users, and both before the tasks that name them or write in their homes.
func (g *graph) linkAccounts() {
	users := g.ofKind("user")
	for _, declared := range g.spec.Groups {
		group := g.byID[tasks.NewID("group", declared.Name)]
		if declared.State == "absent" {
			g.putAfter(group, users)
			continue
		}
		g.putBefore(group, func(e *entry) bool { return e.ID.Kind() == "user" || e.needsAccount(declared.Name) })
	}
	for i := range g.spec.Users {
		declared := &g.spec.Users[i]
		user, home := g.byID[tasks.NewID("user", declared.Name)], homeOf(declared)
		if declared.State == "absent" {
			continue
		}
		g.putAfter(user, slices.DeleteFunc(slices.Clone(g.entries), func(e *entry) bool {
			return e.ID != tasks.NewID("mount", home) && !e.uses("/etc/skel")
		}))
		g.putBefore(user, func(e *entry) bool {
			other, isUser := e.Want.(*account.User)
			inOwnGroup := isUser && (other.Group == declared.Name || slices.Contains(other.Groups, declared.Name))
			return inOwnGroup || e.needsAccount(declared.Name) || home != "/" && e.uses(home)
		})
	}
}

// needsAccount is true of every unit, since most units' texts are not in the spec.
func (e *entry) needsAccount(name string) bool {
	return slices.Contains(e.owners, name) || serviceOf(e) != nil
}

// uses reports whether an entry writes or edits a path at or under a folder.
func (e *entry) uses(folder string) bool {
	isInside := func(name string) bool { return within(name, folder) }
	return slices.ContainsFunc(e.writes, isInside) || slices.ContainsFunc(e.touches, isInside)
}
