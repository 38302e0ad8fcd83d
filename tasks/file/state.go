package file

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
	"nodectl/tasks"
	"nodectl/tasks/internal/owner"
)

// state is a path as it is, or is to be. Its JSON is a stored format.
type state struct {
	rootfs.Entry
	// Secrecy is what the spec or the content says. Where they say nothing, the mode decides.
	Secrecy tasks.Secrecy `json:"secrecy,omitempty"`
	InPlace bool          `json:"inPlace,omitempty"`
	// Private means that a folder above shuts other users out.
	Private bool `json:"private,omitempty"`
	// Place is where the path leads, as shortPlace gives it. Format 1 has none.
	Place effect.Place `json:"place,omitempty"`
	// Exact sends the write to Place, wherever the path leads by then, and makes no folder above it.
	Exact bool `json:"exact,omitempty"`
	// Tree is what a folder holds, where that is to be removed or brought back.
	Tree tree `json:"tree,omitempty"`
	// Wrote is the content that nodectl last wrote, in a state that leaves the content alone. It need not be stored.
	Wrote content.Digest `json:"wrote,omitempty"`
	// Visits are the task's places, once its path has led to more than one.
	Visits visits `json:"visits,omitempty"`
	// Elsewhere are the further places that a release changes.
	Elsewhere []*state `json:"elsewhere,omitempty"`

	// around is known of an observed state only.
	around *surroundings
	// pendingOwner is shown as the owner of a planned state whose user or group does not exist yet.
	pendingOwner string
}

// surroundings are what a diff needs to know of the node besides the path itself.
type surroundings struct {
	// excused means that Desired.Unless exists, or that the path is missing and Desired.IfExists is set.
	excused       bool
	leadsToFolder bool
	mountPoint    bool
	hardLinked    bool
	tooLarge      bool
	realPath      string
	// gap is the topmost folder above the path that is missing, if any is.
	gap *rootfs.Gap
	// children are the names in a folder that may have to go.
	children []string
	// elsewhere has, in a release, the task's other places that are within reach.
	elsewhere map[effect.Place]*state
	// embedded is the content that Desired.Embeds comes to.
	embedded content.Digest
	// wantsKey means that the wanted content is a private key.
	wantsKey bool
	owner    *owner.Lookup
}

var noOwner = &owner.Lookup{}

func newObservedState() *state { return &state{around: &surroundings{owner: noOwner}} }

// observedIn returns the state that a diff starts from. One that was read from JSON gets empty surroundings.
func observedIn(s tasks.Situation) *state {
	now := stateOf(s.Observed)
	if now != nil && now.around == nil {
		now = now.recorded()
		now.around = newObservedState().around
	}
	return now
}

// absences are the states that a first apply, or its rollback, records of nearly every task.
var absences = []*state{{Place: ownPath}, {Place: ownPath, Exact: true}}

// shared returns a state that is the same as s, in less memory if it can. Nobody may change the result.
func (s *state) shared() *state {
	for _, absence := range absences {
		if !s.Exists() && reflect.DeepEqual(s, absence) {
			return absence
		}
	}
	return s
}

// stateOf returns nil for nil.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

// recorded returns a copy that holds only what JSON would.
func (s *state) recorded() *state {
	clone := *s
	clone.around = nil
	return &clone
}

func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	return o != nil && s.Entry.Same(o.Entry) && (s.Place == o.Place || s.Place == "" || o.Place == "")
}

func (s *state) Content() []content.Digest {
	digests := s.Entry.Content()
	for _, m := range s.Tree {
		digests = append(digests, m.Content()...)
	}
	for _, v := range s.Visits {
		digests = append(digests, v.Found.Content()...)
	}
	for _, other := range s.Elsewhere {
		digests = append(digests, other.Content()...)
	}
	return digests
}

func (s *state) withElsewhere() []*state { return append([]*state{s}, s.Elsewhere...) }

func (s *state) secrecy() tasks.Secrecy {
	if s.Secrecy == "" && s.Type == rootfs.File && (s.Mode&0o004 == 0 || s.Private) {
		return tasks.Secret
	}
	return s.Secrecy
}

// mayChangeTo refuses to touch an observed file that may be anybody's, or that could not be brought back.
func (s *state) mayChangeTo(to *state) error {
	switch {
	case s.around.hardLinked:
		return rootfs.ErrHardLinked
	case s.around.tooLarge && !to.LeavesContent():
		return rootfs.ErrTooLarge
	}
	return nil
}

func (s *state) View() tasks.View {
	if !s.Exists() {
		return tasks.View{Absent: true}
	}
	var view tasks.View
	field := func(name, value string) { view.Fields = append(view.Fields, tasks.Field{Name: name, Value: value}) }
	field("type", string(s.Type))
	if s.Type == rootfs.Symlink {
		field("target", bytename.Display(s.Target))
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
