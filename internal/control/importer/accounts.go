package importer

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/accounts"
	"nodectl/internal/node/rootfs"
)

// addUser leaves the password out, since the spec must hold no secret.
func (im *importer) addUser(ctx context.Context, name string) error {
	db, err := accounts.Read(ctx, im.Host, im.FS)
	if err != nil {
		return err
	}
	row := db.Passwd.Find(name)
	if row == nil {
		return errors.New("there is no such user in /etc/passwd")
	}
	user := spec.User{Name: name, UID: new(row.Number(accounts.ID)), Group: row.Get(accounts.PrimaryGID), Shell: row.Get(accounts.Shell), Entry: spec.Entry{OnRemove: keep}}
	if comment := row.Get(accounts.Comment); comment != "" {
		user.Comment = &comment
	}
	if group := db.Group.FindBy(accounts.ID, user.Group); group != nil {
		user.Group = group[accounts.Name]
		im.noteGroup(group)
	}
	for _, group := range db.Group.Rows() {
		if slices.Contains(group.List(accounts.Members), name) {
			user.Groups = append(user.Groups, group[accounts.Name])
		}
	}
	if home := row.Get(accounts.Home); path.IsAbs(home) && path.Clean(home) == home {
		user.Home = home
		if err := im.addHome(ctx, &user); err != nil {
			return err
		}
	}
	im.users[name] = user
	return nil
}

func (im *importer) addHome(ctx context.Context, user *spec.User) error {
	keysFile := path.Join(user.Home, ".ssh/authorized_keys")
	seen := im.FS.ObserveAll(ctx, []rootfs.Query{{Path: user.Home, Shallow: true}, {Path: keysFile}})
	if !seen[0].Exists() {
		user.CreateHome = new(false)
	}
	if seen[1].Err != nil || seen[1].Type != rootfs.File || seen[1].HardLinked {
		return seen[1].Err
	}
	text, err := im.Host.Content.Read(ctx, seen[1].Digest, 1<<20)
	for line := range strings.Lines(string(text)) {
		// A line with space around it would be added a second time.
		if line = strings.TrimRight(line, "\r\n"); strings.Contains(line, " AAAA") && line[0] != '#' && line == strings.TrimSpace(line) {
			user.SSHAuthorizedKeys = append(user.SSHAuthorizedKeys, line)
		}
	}
	return err
}

func (im *importer) addGroup(ctx context.Context, name string) error {
	db, err := accounts.Read(ctx, im.Host, im.FS)
	if err != nil {
		return err
	}
	row := db.Group.Find(name)
	if row == nil {
		return errors.New("there is no such group in /etc/group")
	}
	im.noteGroup(row)
	return nil
}

func (im *importer) noteGroup(row accounts.Row) {
	im.groups[row[accounts.Name]] = spec.Group{Name: row[accounts.Name], GID: new(row.Number(accounts.ID)), Entry: spec.Entry{OnRemove: keep}}
}
