package mount

import (
	"slices"
	"strings"

	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// state is what is mounted at a path, and the units that mount it.
type state struct {
	filesystem
	// OnDemand is the filesystem that the unit mounts when something asks for it, as with
	// noauto. It may come and go between runs, and that is not drift.
	OnDemand filesystem `json:"onDemand,omitzero"`
	// Armed means that an automount point is at the path, so that an access mounts the filesystem.
	Armed bool `json:"armed,omitempty"`

	// Unit is the name of the unit that mounts it, and File is that unit's file under /etc.
	Unit string       `json:"unit"`
	File rootfs.Entry `json:"file,omitzero"`
	// Automount is the file of the path's automount unit, if the task has asked for one.
	Automount rootfs.Entry `json:"automount,omitzero"`
	// Links enable the two units.
	Links systemd.Links `json:"links,omitempty"`
	// Preset names the one of the two that nodectl's preset file enables, if any.
	Preset string `json:"preset,omitempty"`

	// Evicts are the units that may be stopped in order to get back to this state.
	Evicts []string `json:"evicts,omitempty"`
	// Changed names the options that a remount is to add, change or drop. It leaves out their values, which may be secret.
	Changed []string `json:"changed,omitempty"`

	seen findings
}

// findings are what Observe learns beyond the state, mostly by comparing it with a Desired. They are not stored.
type findings struct {
	// file, automount and links are those that the Desired calls for.
	file, automount rootfs.Entry
	links           systemd.Links
	// provided means that systemd or fstab mounts it at boot with no unit of nodectl's.
	provided bool
	// othersAutomount means that the path has an automount unit that does not belong to the task.
	othersAutomount bool
	// autostarts means that a boot like the present one would have started its unit.
	autostarts bool
	// matches means that the mounted filesystem is the wanted one, options aside.
	matches bool
	// changed names the options that differ.
	changed []string
	// pinned means that it is a bpffs with objects in it.
	pinned bool
	// private is why nothing can be mounted or unmounted from here.
	private error
	// nearState means that mounting it would hide nodectl's state folder, or part of it.
	nearState bool
	// users are the units that wait for it and are up, and those that go down with them.
	users []string
	// mask is the file that masks maskedUnit.
	mask, maskedUnit string
	warnings         []string
}

// stateOf returns nil for a nil State.
func stateOf(s tasks.State) *state {
	known, _ := s.(*state)
	return known
}

func (s *state) Same(other tasks.State) bool {
	o := stateOf(other)
	if o == nil || !s.sameUnits(o) || s.Armed != o.Armed {
		return false
	}
	if s.mounted() != o.mounted() {
		return s.OnDemand.mounted() && o.OnDemand.mounted()
	}
	return s.agrees(o.filesystem)
}

func (s *state) sameUnits(o *state) bool {
	return s.File.Same(o.File) && s.Automount.Same(o.Automount) && slices.Equal(s.Links, o.Links) && s.Preset == o.Preset
}

func (s *state) Content() []content.Digest {
	return slices.Concat(s.File.Content(), s.Automount.Content())
}

func (s *state) View() tasks.View {
	view := tasks.View{Absent: !s.mounted() && !s.File.Exists()}
	if s.mounted() {
		view.Fields = []tasks.Field{{Name: "type", Value: s.Type}, {Name: "source", Value: s.Source}}
		if flags := s.restrictions(); len(flags) > 0 {
			view.Fields = append(view.Fields, tasks.Field{Name: "flags", Value: strings.Join(flags, ",")})
		}
	}
	if s.File.Type == rootfs.File {
		text := tasks.Text{Name: s.Unit, Digest: s.File.Digest}
		if s.File.Mode&0o004 == 0 {
			text.Secrecy = tasks.Secret
		}
		view.Texts = []tasks.Text{text}
	}
	if s.Automount.Type == rootfs.File {
		view.Texts = append(view.Texts, tasks.Text{Name: s.automountUnit(), Digest: s.Automount.Digest})
	}
	return view
}

// automountLinks returns those of Links that enable the automount unit.
func (s *state) automountLinks() systemd.Links {
	return slices.DeleteFunc(slices.Clone(s.Links), func(link systemd.Link) bool { return !strings.HasSuffix(link.Path, ".automount") })
}

func (s *state) automountUnit() string { return strings.TrimSuffix(s.Unit, ".mount") + ".automount" }
