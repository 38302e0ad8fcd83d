package histories

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	"nodectl/internal/testing/snapshot"
)

// Options say what a site can do, or is for.
type Options struct {
	// Mounts has specs mount one folder or another at MountPoint. It needs a real node.
	Mounts bool
	// AlwaysKill asks for every apply and rollback to be killed.
	AlwaysKill bool
}

// Paths are few, so that the steps of a short history meet. The nested ones change type.
// The others are in two folders, and are also reached through MountPoint.
var (
	nestedPaths = []string{"/m/a", "/m/a/x", "/m/a/x/k", "/m/a/y", "/m/f"}
	twinFolders = []string{"/m/v1", "/m/v2"}
	twinNames   = []string{"/f", "/d", "/d/g"}
	// linkTargets lead nowhere, to a file, and to a folder.
	linkTargets = []string{"nowhere", "/m/bystander", "/m/elsewhere"}
	fileModes   = []uint32{0o644, 0o600, 0o640, 0o755}
	folderModes = []uint32{0o755, 0o750, 0o700}
)

// generator draws one history. Each history uses only some features, which finds more than using all in each.
type generator struct {
	*rand.Rand
	Options
	nested, twins, edits, kills, retention, units bool

	serial int
	last   Spec
}

// Generate returns the history of a seed.
func Generate(seed uint64, options Options) History {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), Options: options}
	g.twins = g.Mounts || g.chance(40)
	g.nested = !g.twins || g.chance(20)
	g.edits, g.kills, g.retention, g.units = g.chance(50), g.chance(30), g.chance(15), !g.Mounts && g.chance(8)
	history := History{Found: g.found(), Steps: []Step{g.interrupted(Step{Action: Apply, Spec: g.spec()})}}
	for range 2 + g.IntN(4) {
		history.Steps = append(history.Steps, g.step())
	}
	if g.chance(50) {
		history.Steps = append(history.Steps, g.interrupted(Step{Action: RollbackTo, Pick: g.IntN(1000)}))
	}
	history.Steps = append(history.Steps, Step{Action: RollbackTo})
	return history
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// sometimes returns the value, or else zero.
func sometimes[T any](g *generator, percent int, value T) T {
	if g.chance(percent) {
		return value
	}
	var zero T
	return zero
}

// unique returns bytes that nothing else in the history has, so that their loss shows.
func (g *generator) unique(author string) string {
	g.serial++
	return fmt.Sprint(author, g.serial)
}

func (g *generator) step() Step {
	switch n := g.IntN(100); {
	case g.edits && g.chance(30):
		return Step{Action: EditByHand, Edit: g.handEdit()}
	case g.retention && g.chance(25):
		return Step{Action: Collect, Keep: g.IntN(3)}
	case n < 62:
		return g.interrupted(Step{Action: Apply, Spec: g.spec()})
	case n < 74:
		return g.interrupted(Step{Action: Rollback})
	case n < 90:
		return g.interrupted(Step{Action: RollbackTo, Pick: g.IntN(1000)})
	case n < 93:
		return Step{Action: Forget, Pick: g.IntN(1000)}
	case n < 96:
		return Step{Action: Collect}
	}
	return g.interrupted(Step{Action: Repair})
}

// interrupted may add a kill or a stop to a step, and a hand edit in the meantime.
func (g *generator) interrupted(step Step) Step {
	if !g.AlwaysKill && (!g.kills || g.chance(55)) {
		return step
	}
	// Most runs have under 25 crash points, and one that is undone has twice as many.
	point := 1 + g.IntN(pick(g, 12, 24, 48))
	if g.edits && g.chance(60) {
		step.Edit = g.handEdit()
	}
	if step.Edit != nil && !g.AlwaysKill && g.chance(50) {
		step.StopAt = point
		return step
	}
	step.KillAt, step.KillResumeAt, step.TakeBack = point, sometimes(g, 25, 1+g.IntN(12)), g.chance(30)
	return step
}

// places lists where files are found and edited by hand, parents first.
func (g *generator) places() []string {
	var places []string
	if g.nested {
		places = append(slices.Clone(nestedPaths), "/m/a/"+notUTF8, "/m/a/x/other", "/m/elsewhere/x")
	}
	if g.twins {
		for _, folder := range append([]string{MountPoint}, twinFolders...) {
			for _, name := range twinNames {
				places = append(places, folder+name)
			}
		}
	}
	return places
}

func hasChildren(name string) bool { return slices.Contains([]string{"a", "x", "d"}, path.Base(name)) }

func (g *generator) found() []Edit {
	var edits []Edit
	if g.nested {
		edits = append(edits, Edit{Path: "/m/bystander", Type: snapshot.File, Data: "bystander"}, Edit{Path: "/m/elsewhere", Type: snapshot.Folder})
	}
	if g.twins {
		edits = append(edits, Edit{Path: twinFolders[0], Type: snapshot.Folder}, Edit{Path: twinFolders[1], Type: snapshot.Folder})
		if g.Mounts || g.chance(15) {
			edits = append(edits, Edit{Path: MountPoint, Type: snapshot.Folder})
		} else if g.chance(50) {
			edits = append(edits, *g.repoint())
		}
	}
	for _, place := range g.places() {
		if g.chance(55) {
			edits = append(edits, *g.put(place, "found"))
		}
	}
	return edits
}

func (g *generator) twinTarget() string { return pick(g, "v1", "v2", "/m/v1", "/m/v2") }

func (g *generator) repoint() *Edit {
	return &Edit{Path: MountPoint, Type: snapshot.Symlink, Data: g.twinTarget()}
}

// linkTarget keeps the twin folders' links from leading to one folder, where two entries could contradict each other.
func (g *generator) linkTarget(name string) string {
	if within(name, "/m/a") || name == "/m/f" {
		return pick(g, linkTargets...)
	}
	return linkTargets[0]
}

func (g *generator) put(place, author string) *Edit {
	edit := &Edit{Path: place, Attribute: sometimes(g, 25, g.unique("attribute"))}
	switch {
	case g.chance(10):
		return &Edit{Path: place, Type: snapshot.Symlink, Data: pick(g, g.linkTarget(place), g.linkTarget(place), notUTF8)}
	case hasChildren(place) && g.chance(75) || g.chance(5):
		edit.Type, edit.Mode, edit.Owner = snapshot.Folder, sometimes(g, 40, pick(g, folderModes...)), sometimes[uint32](g, 5, 1000)
	default:
		edit.Type, edit.Data, edit.Large = snapshot.File, g.unique(author), g.chance(2)
		edit.Mode, edit.Owner = sometimes(g, 40, pick(g, fileModes...)), sometimes(g, 25, pick[uint32](g, 1000, 1001))
	}
	return edit
}

func (g *generator) handEdit() *Edit {
	place := pick(g, g.places()...)
	if len(g.last.Entries) > 0 && g.chance(60) {
		// An edit matters most where the spec is at work.
		if declared := pick(g, g.last.Entries...).Path; declared != MountPoint {
			place = strings.Replace(declared, MountPoint, pick(g, twinFolders...), 1)
		}
	}
	switch n := g.IntN(100); {
	case g.twins && !g.Mounts && g.chance(25):
		return g.repoint()
	case n < 20:
		return &Edit{Path: place}
	case n < 32:
		return &Edit{Path: place, OnlyMode: true, Mode: pick(g, folderModes...)}
	}
	return g.put(place, "hand")
}

// spec draws a spec that keeps some entries of the one before.
func (g *generator) spec() Spec {
	g.serial++
	spec := Spec{Serial: g.serial, Fails: g.chance(18)}
	var paths []string
	if g.nested {
		paths = slices.Clone(nestedPaths)
	}
	if g.twins {
		// A spec spells a place one way only, so that its entries cannot contradict each other.
		folder := pick(g, MountPoint, MountPoint, MountPoint, pick(g, twinFolders...))
		if g.Mounts {
			spec.Mount = sometimes(g, 70, pick(g, twinFolders...))
		} else if g.chance(65) {
			spec.Entries = append(spec.Entries, Entry{
				Path: MountPoint, Type: snapshot.Symlink, Data: g.twinTarget(), Keep: g.chance(15), Replace: g.chance(70),
			})
		}
		for _, name := range twinNames {
			paths = append(paths, folder+name)
		}
	}
	for _, name := range paths {
		covered := slices.ContainsFunc(spec.Entries, func(e Entry) bool {
			return within(name, e.Path) && e.Path != MountPoint && (e.Type != snapshot.Folder || e.Source != "" || e.IfMissing)
		})
		before := slices.IndexFunc(g.last.Entries, func(e Entry) bool { return e.Path == name })
		switch {
		case covered:
		case before >= 0 && g.chance(35):
			spec.Entries = append(spec.Entries, g.last.Entries[before])
		case g.chance(45):
			spec.Entries = append(spec.Entries, g.entry(name))
		}
	}
	if g.units {
		spec.Unit = g.IntN(3)
	}
	if g.retention {
		spec.KeepSpecs = g.IntN(3)
	}
	if !spec.Fails {
		g.last = spec
	}
	return spec
}

func (g *generator) entry(name string) Entry {
	entry := Entry{Path: name, Keep: g.chance(22), Replace: g.chance(75)}
	switch n := g.IntN(100); {
	case hasChildren(name) && g.chance(35):
		entry.Type, entry.Mode, entry.Owner = snapshot.Folder, sometimes(g, 50, pick(g, folderModes...)), sometimes[uint32](g, 5, 1000)
		if name == "/m/a" {
			entry.Source = pick(g, "", "tree1", "tree2")
		}
	case n < 15:
		entry.Type = snapshot.Absent
	case n < 27:
		entry.Type, entry.Data = snapshot.Symlink, g.linkTarget(name)
	case n < 40:
		entry.Type, entry.Mode = snapshot.File, pick(g, fileModes...)
	default:
		entry.Type, entry.Data = snapshot.File, g.unique("spec")
		entry.Mode, entry.Owner = sometimes(g, 40, pick(g, fileModes...)), sometimes(g, 15, pick[uint32](g, 1000, 1001))
		entry.IfMissing, entry.InPlace = g.chance(18), g.chance(18)
	}
	return entry
}
