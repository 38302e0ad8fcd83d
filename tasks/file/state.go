package file

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

// state is a path as it is, or is to be. Its JSON is a stored format.
type state struct {
	rootfs.Entry
	// Secrecy is what the spec or the content says. Where they say nothing, the mode decides.
	Secrecy tasks.Secrecy `json:"secrecy,omitempty"`
	InPlace bool          `json:"inPlace,omitempty"`
	// Tree is what a folder holds, where that is to be removed or brought back.
	Tree tree `json:"tree,omitempty"`
	// Removed are the trees that specs have taken away from this path, oldest first.
	Removed []tree `json:"removed,omitempty"`
	// Displaced is what the file held when its content last passed between a spec and others.
	Displaced content.Digest `json:"displaced,omitempty"`

	// around is known of an observed state only.
	around surroundings
	// pendingOwner is shown as the owner of a planned state whose user or group does not exist yet.
	pendingOwner string
}

// tree is all that is in a folder, in order of depth.
type tree []member

type member struct {
	Path string `json:"path"`
	rootfs.Entry
}

// surroundings are what a diff needs to know of the node besides the path itself.
type surroundings struct {
	// excused means that Desired.Unless exists.
	excused       bool
	leadsToFolder bool
	mountPoint    bool
	// underFile means that what was a folder above the path is now a file.
	underFile bool
	// children are the names in a folder that may have to go.
	children []string
	// present has the types now at the paths of the trees that were once removed from a folder.
	present map[string]rootfs.Type
	// wantsKey means that the wanted content is a private key.
	wantsKey bool
	owner    owner.Lookup
}

// stateOf returns nil for nil.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

// recorded returns a copy that holds only what JSON would.
func (s *state) recorded() *state {
	clone := *s
	clone.around = surroundings{}
	return &clone
}

func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return o != nil && s.Entry.Same(o.Entry)
}

func (s *state) Content() []content.Digest {
	digests := s.Entry.Content()
	if s.Displaced != "" {
		digests = append(digests, s.Displaced)
	}
	for _, m := range slices.Concat(s.Tree, slices.Concat(s.Removed...)) {
		digests = append(digests, m.Content()...)
	}
	return digests
}

func (s *state) secrecy() tasks.Secrecy {
	if s.Secrecy == "" && s.Type == rootfs.File && s.Mode&0o004 == 0 {
		return tasks.Secret
	}
	return s.Secrecy
}

func (s *state) View() tasks.View {
	if !s.Exists() {
		return tasks.View{Absent: true}
	}
	var view tasks.View
	field := func(name, value string) { view.Fields = append(view.Fields, tasks.Field{Name: name, Value: value}) }
	field("type", string(s.Type))
	if s.Type == rootfs.Symlink {
		field("target", s.Target)
	} else {
		field("mode", fmt.Sprintf("%04o", s.Mode))
	}
	field("owner", cmp.Or(s.pendingOwner, fmt.Sprintf("%d:%d", s.UID, s.GID)))
	if s.Type == rootfs.Directory && len(s.Tree) > 0 {
		field("entries", strconv.Itoa(len(s.Tree)))
	}
	if s.Digest != "" {
		view.Texts = []tasks.Text{{Name: "content", Digest: s.Digest, Secrecy: s.secrecy()}}
	}
	return view
}
