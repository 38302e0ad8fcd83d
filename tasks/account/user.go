package account

import (
	"slices"
	"strings"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/parts"
)

// User is what a spec asks of a user. What it leaves out stays as it is.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type User struct {
	Identity
	// Group is the primary one, by name or number. Groups are further ones.
	Group   string   `json:"group,omitempty"`
	Groups  []string `json:"groups,omitempty"`
	Comment *string  `json:"comment,omitempty"`
	Home    string   `json:"home,omitempty"`
	NoHome  bool     `json:"noHome,omitempty"`
	Shell   string   `json:"shell,omitempty"`
	// Password is the hash, as content.
	Password content.Digest `json:"password,omitempty"`
	Keys     []string       `json:"keys,omitempty"`
	// GroupDeclared means that the spec has a group of the user's name.
	GroupDeclared bool `json:"groupDeclared,omitempty"`
}

// Content implements tasks.Desired.
func (u *User) Content() []content.Digest { return rootfs.Entry{Digest: u.Password}.Content() }

// field is what kind of thing a setting is.
type field string

const (
	primaryGroup field = "gid"
	comment      field = "comment"
	homePath     field = "home"
	shell        field = "shell"
	// password has the digest of the hash as its value.
	password field = "password"

	// These have the value present, or none.
	membership field = "group"
	homeFolder field = "home folder"
	keysFolder field = "keys folder"
	keysFile   field = "keys file"
	sshKey     field = "SSH key"
)

const present = "present"

// setting is one thing about a user that a task manages. Its JSON is a stored format.
type setting struct {
	Field field `json:"field"`
	// Item is the group or the key, and Path the folder or the file.
	Item string `json:"item,omitempty"`
	Path string `json:"path,omitempty"`
}

func (s setting) isOnDisk() bool { return s.Path != "" }

func (s setting) String() string {
	switch s.Field {
	case membership:
		return "group " + s.Item
	case homeFolder, keysFolder, keysFile:
		return s.Path
	case sshKey:
		return "SSH key " + shortKey(s.Item)
	default:
		return string(s.Field)
	}
}

// shortKey keeps a key's words, and only the end of its long one.
func shortKey(key string) string {
	const longest, kept = 40, 12
	words := strings.Fields(key)
	for i, word := range words {
		if len(word) > longest {
			words[i] = "..." + word[len(word)-kept:]
		}
	}
	return strings.Join(words, " ")
}

type settings = parts.List[setting]

// userState is a user as it is, or is to be. Its JSON is a stored format.
type userState struct {
	Exists bool   `json:"exists,omitempty"`
	UID    uint32 `json:"uid,omitempty"`
	GID    uint32 `json:"gid,omitempty"`
	// Record is empty for a user that is not in /etc/passwd.
	Record content.Digest `json:"record,omitempty"`
	// OwnGroup means that the group of the same name goes when the user does.
	OwnGroup bool `json:"ownGroup,omitempty"`
	// System repeats the declaration.
	System   bool     `json:"system,omitempty"`
	Settings settings `json:"settings,omitempty"`

	// plan is known of an observed state only.
	plan userPlan
}

// userPlan is what Observe has worked out, since IDs and homes depend on the node.
type userPlan struct {
	to *userState
	// problem says why the change cannot be made. An earlier task may yet bring what is missing.
	problem, missing error
	warnings         []string
	// returns means that a removed account comes back as it was.
	returns bool
}

// userOf returns a missing user for nil.
func userOf(s tasks.State) *userState {
	if known, ok := s.(*userState); ok {
		return known
	}
	return &userState{}
}

func historyOf(past tasks.Past) parts.History[setting] {
	return parts.History[setting]{Found: userOf(past.Found()).Settings, Last: userOf(past.Last()).Settings}
}

func (s *userState) Same(other tasks.State) bool {
	o := userOf(other)
	return s.Exists == o.Exists && s.UID == o.UID && (!s.Exists || s.Settings.Agrees(o.Settings))
}

func (s *userState) Content() []content.Digest {
	hash, _ := s.Settings.Get(setting{Field: password})
	return slices.DeleteFunc([]content.Digest{s.Record, content.Digest(hash)}, func(d content.Digest) bool { return d == "" })
}

func (s *userState) View() tasks.View {
	if !s.Exists {
		return tasks.View{Absent: true}
	}
	view := tasks.View{Fields: []tasks.Field{{Name: "uid", Value: decimal(s.UID)}}}
	for _, part := range s.Settings {
		switch {
		case part.Value == "" || part.Key.Field == keysFolder || part.Key.Field == keysFile:
		case part.Key.Field == password:
			view.Texts = []tasks.Text{{Name: "passwordHash", Digest: content.Digest(part.Value), Secrecy: tasks.Secret}}
		default:
			view.Fields = append(view.Fields, tasks.Field{Name: part.Key.String(), Value: part.Value})
		}
	}
	return view
}

type userKind struct {
	tasks.Codec[*User, *userState]
	node
}

// NewUsers returns the kind for users.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func NewUsers(h *host.Host, fs *rootfs.FS) tasks.Kind { return &userKind{node: node{host: h, fs: fs}} }

func (*userKind) Name() string { return "user" }
