package spec

import (
	"cmp"
	"reflect"

	"nodectl/internal/config/spec/tree"
)

type butaneUser struct {
	At           Position
	Name         string   `yaml:"name" spec:"required,line"`
	PasswordHash string   `yaml:"password_hash" spec:"line"`
	Keys         []string `yaml:"ssh_authorized_keys"`
	LocalKeys    []string `yaml:"ssh_authorized_keys_local" spec:"line"`
	UID          *uint32  `yaml:"uid"`
	Comment      *string  `yaml:"gecos" spec:"line"`
	Home         string   `yaml:"home_dir" spec:"path"`
	NoHome       *bool    `yaml:"no_create_home"`
	Group        string   `yaml:"primary_group" spec:"line"`
	Groups       []string `yaml:"groups" spec:"line"`
	NoUserGroup  *bool    `yaml:"no_user_group"`
	// NoLogInit is always so: nodectl does not touch lastlog.
	NoLogInit   *bool  `yaml:"no_log_init"`
	Shell       string `yaml:"shell" spec:"path"`
	ShouldExist *bool  `yaml:"should_exist"`
	System      *bool  `yaml:"system"`
}

type butaneGroup struct {
	At           Position
	Name         string     `yaml:"name" spec:"required,line"`
	GID          *uint32    `yaml:"gid"`
	ShouldExist  *bool      `yaml:"should_exist"`
	System       *bool      `yaml:"system"`
	PasswordHash *tree.Node `yaml:"password_hash" spec:"unsupported" doc:"nodectl sets no passwords on groups; remove it"`
}

func isTrue(flag *bool) bool  { return flag != nil && *flag }
func isFalse(flag *bool) bool { return flag != nil && !*flag }

// addPasswd declares the accounts of a Butane or Ignition config.
func (d *decoder) addPasswd(s *Merged, users []butaneUser, groups []butaneGroup) {
	for _, given := range groups {
		// The position has no keys, since those of this format are not the ones that Check looks for.
		group := Group{Entry: Entry{At: given.At.alone()}, Name: given.Name, GID: given.GID, System: isTrue(given.System)}
		if isFalse(given.ShouldExist) {
			group = Group{Entry: group.Entry, Name: given.Name, State: "absent"}
		}
		d.check(reflect.ValueOf(&group).Elem(), group.At, d.problems.count)
		s.Groups = append(s.Groups, group)
	}
	for _, given := range users {
		user := d.butaneUser(given)
		d.check(reflect.ValueOf(&user).Elem(), user.At, d.problems.count)
		s.Users = append(s.Users, user)
	}
}

func (d *decoder) butaneUser(given butaneUser) User {
	user := User{Entry: Entry{At: given.At.alone()}, Name: given.Name}
	if isFalse(given.ShouldExist) {
		user.State = "absent"
		return user
	}
	user.UID, user.System, user.Group, user.Groups = given.UID, isTrue(given.System), given.Group, given.Groups
	user.Comment, user.Home, user.Shell = given.Comment, given.Home, given.Shell
	user.PasswordHash, user.SSHAuthorizedKeys = given.PasswordHash, given.Keys
	if isTrue(given.NoUserGroup) {
		user.Group = cmp.Or(user.Group, "users")
	}
	if isTrue(given.NoHome) {
		user.CreateHome = new(false)
	} else if user.System && given.Name != "" {
		// Ignition gives a system user a home too.
		user.Home = cmp.Or(user.Home, "/home/"+given.Name)
	}
	for _, name := range given.LocalKeys {
		at := given.At.Of("ssh_authorized_keys_local")
		text, err := d.readLocal(at, name)
		if user.SSHAuthorizedKeys = append(user.SSHAuthorizedKeys, text); err != nil {
			d.fail(at, "ssh_authorized_keys_local: %w", err)
		}
	}
	return user
}
