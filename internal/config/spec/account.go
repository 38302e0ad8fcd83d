package spec

import (
	"math"
	"slices"
	"strings"

	"nodectl/internal/node/sniff"
)

// Group is a group of the node. It may be written as its Name alone.
type Group struct {
	Name   string  `yaml:"name" spec:"required,expand,line,id" doc:"The group's name."`
	GID    *uint32 `yaml:"gid" spec:"expand" doc:"Its number. Left out, a free one is chosen."`
	System bool    `yaml:"system" spec:"expand" doc:"Choose the number from the range for services."`
	State  string  `yaml:"state" spec:"expand" enum:"present,absent" alias:"ensure" doc:"Default present."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (g *Group) FromText(text string) error {
	g.Name = text
	return nil
}

func (g *Group) Check() error {
	c := g.begin()
	c.account(g.Name, "gid", g.GID, &g.State)
	return c.err()
}

// User is a user of the node. It may be written as its Name alone.
type User struct {
	Name    string   `yaml:"name" spec:"required,expand,line,id" doc:"The user's name."`
	UID     *uint32  `yaml:"uid" spec:"expand" doc:"Its number. Left out, a free one is chosen."`
	System  bool     `yaml:"system" spec:"expand" doc:"A user for a service: a low number, and by default no home and no login."`
	Group   string   `yaml:"group" spec:"expand,line,notEmpty" alias:"gid,primary_group" doc:"The primary group. A new user gets one of its own name by default."`
	Groups  []string `yaml:"groups" spec:"expand,line,notEmpty" doc:"Further groups. Those that are not named stay as they are."`
	Comment *string  `yaml:"comment" spec:"expand,line" alias:"gecos" doc:"The full name."`
	Home    string   `yaml:"home" spec:"path" alias:"home_dir" doc:"The home folder. It is created if it is missing."`
	// CreateHome is nil for the default.
	CreateHome        *bool    `yaml:"createHome" spec:"expand" doc:"false leaves a missing home folder missing."`
	Shell             string   `yaml:"shell" spec:"path" doc:"The login shell."`
	PasswordHash      string   `yaml:"passwordHash" spec:"expand,line,secret,notEmpty" alias:"password" doc:"The password's hash, as mkpasswd prints it. It is never shown."`
	SSHAuthorizedKeys []string `yaml:"sshAuthorizedKeys" spec:"expand,notEmpty" alias:"keys,authorized_keys,sshKeys" doc:"Lines for ~/.ssh/authorized_keys. Other lines stay."`
	State             string   `yaml:"state" spec:"expand" enum:"present,absent" alias:"ensure" doc:"Default present."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (u *User) FromText(text string) error {
	u.Name = text
	return nil
}

func (u *User) Check() error {
	c := u.begin()
	c.account(u.Name, "uid", u.UID, &u.State)
	if u.State == "absent" {
		c.forbid("makes no sense with `state: absent`", "group", "groups", "comment", "home", "createHome", "shell", "passwordHash", "sshAuthorizedKeys")
	}
	isNoGroup := func(name string) bool { return name != "" && !madeOf(name, "_-.$") }
	c.refuse(isNoGroup(u.Group), "group", "group: expected one name or number")
	c.refuse(slices.ContainsFunc(u.Groups, isNoGroup), "groups", "groups: each is one name or number; write several as [a, b]")
	c.refuse(u.Comment != nil && strings.Contains(*u.Comment, ":"), "comment", "comment: cannot hold a colon")
	c.refuse(strings.Contains(u.Home, ":"), "home", "home: cannot hold a colon")
	c.refuse(strings.Contains(u.Shell, ":"), "shell", "shell: cannot hold a colon")
	c.refuse(u.PasswordHash != "" && (!strings.ContainsAny(u.PasswordHash[:1], "$!*") || strings.ContainsAny(u.PasswordHash, ": \t")), "passwordHash",
		"passwordHash: expected a hash that starts with $, as `mkpasswd` prints it, and not the password; ! locks the password")
	// A key that is pasted under |, or read from a file, brings newlines and comments.
	var keys []string
	for _, text := range u.SSHAuthorizedKeys {
		c.refuse(sniff.PrivateKey([]byte(text)), "sshAuthorizedKeys", "sshAuthorizedKeys: this is a private key; give the public one, from the .pub file")
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !slices.Contains(keys, line) {
				c.refuse(!isOneLine(line), "sshAuthorizedKeys", "sshAuthorizedKeys: a key cannot hold a control character")
				keys = append(keys, line)
			}
		}
	}
	u.SSHAuthorizedKeys = keys
	return c.err()
}

func (u *User) Warn() error {
	c := u.begin()
	c.refuse(slices.ContainsFunc(u.SSHAuthorizedKeys, func(key string) bool { return !strings.Contains(key, " AAAA") }), "sshAuthorizedKeys",
		"sshAuthorizedKeys: a line does not read like `ssh-ed25519 AAAA...`, so sshd will ignore it; give the key itself, on one line")
	return c.err()
}

// account checks what users and groups share.
func (c *checklist) account(name, idKey string, id *uint32, state *string) {
	const longest = 32
	bare := strings.TrimSuffix(name, "$")
	c.refuse(name != "" && (!madeOf(bare, "_-.") || strings.Trim(bare, "0123456789.") == "" || name[0] == '-' || len(name) > longest), "name",
		"name: an account's name has up to 32 letters, digits and _-., and is not a number; write several as [a, b]")
	c.refuse(id != nil && *id == math.MaxUint32, idKey, idKey+": the number is out of range")
	if *state == "present" {
		*state = ""
	}
	if *state == "absent" {
		c.forbid("makes no sense with `state: absent`", idKey)
	}
}
