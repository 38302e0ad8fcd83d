package packages

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// transaction is one call of Join.
type transaction struct {
	*kind
	*tasks.Joining
	manager pkgmanager.Manager
	// dir holds temporary files.
	dir string

	installed pkgmanager.Inventory
	// target has each package that changes, as it will be.
	target map[string]pkgmanager.Package
	// request is what the package manager has to work out.
	request pkgmanager.Request
	// unwanted are the packages that go unless something needs them. Each has the state that it goes to.
	unwanted map[string]pkgmanager.Package
	// files are the stored files, by a package's name and version.
	files map[string]content.Digest
	// inspected are the packages in the files of the request.
	inspected map[string]pkgmanager.Package
	warnings  []string
}

// Join implements tasks.Joint.
func (k *kind) Join(ctx context.Context, joining *tasks.Joining) (err error) {
	if k.host.Offline {
		return nil
	}
	t := &transaction{
		kind: k, Joining: joining, files: map[string]content.Digest{},
		target: map[string]pkgmanager.Package{}, unwanted: map[string]pkgmanager.Package{}, inspected: map[string]pkgmanager.Package{},
	}
	if t.manager, err = k.manager(); err != nil {
		return err
	}
	if t.installed, err = t.manager.Describe(ctx); err != nil {
		return err
	}
	// /tmp is often held in memory, and apt downloads as a user that cannot enter the state folder.
	if t.dir, err = os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "nodectl-packages-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(t.dir) }()
	if err := os.Chmod(t.dir, 0o711); err != nil {
		return err
	}
	if err := t.choose(ctx); err != nil {
		return err
	}
	if t.hasFailed() {
		t.callOff()
		return nil
	}
	if !t.Preview {
		if err := t.secure(ctx); err != nil {
			return err
		}
	}
	return t.rewrite(ctx)
}

func (t *transaction) hasFailed() bool {
	return slices.ContainsFunc(t.Parts, func(part tasks.Part) bool { return part.Err != nil })
}

// callOff keeps the sound tasks from being changed without the one that has failed.
func (t *transaction) callOff() {
	for i := range t.Parts {
		if part := &t.Parts[i]; part.Err == nil && part.Change.Action != "" {
			part.Change = tasks.Change{Retain: true, Skipped: []tasks.Skip{{Action: part.Change.Action, Reason: "packages change together, and another one cannot"}}}
		}
	}
}

// after returns a package as it will be.
func (t *transaction) after(name string) pkgmanager.Package {
	now := t.installed.Get(name)
	if p, changes := t.target[now.Name]; changes {
		return p
	}
	return now
}

func (t *transaction) nameOf(part *tasks.Part) string { return t.installed.Get(part.ID.Name()).Name }

// declared returns nil for a package that the spec does not name.
func (t *transaction) declared(name string) *tasks.Part {
	for i := range t.Parts {
		if part := &t.Parts[i]; part.Want != nil && t.nameOf(part) == name {
			return part
		}
	}
	return nil
}

// choose fills in the target.
func (t *transaction) choose(ctx context.Context) error {
	t.noteFiles()
	t.goBack()
	for i := range t.Parts {
		if part := &t.Parts[i]; part.Want != nil {
			part.Err = cmp.Or(part.Err, t.ask(ctx, part))
		} else if part.Change.Action != "" {
			t.release(part)
		}
	}
	if t.hasFailed() {
		return nil
	}
	if err := t.resolve(ctx); err != nil || t.hasFailed() {
		return err
	}
	t.dropUnwanted()
	for i := range t.Parts {
		if part := &t.Parts[i]; part.Want != nil && part.Err == nil {
			part.Err = t.settle(part)
		}
	}
	maps.DeleteFunc(t.target, func(name string, p pkgmanager.Package) bool {
		now := t.installed.Get(name)
		return describe(now, p).Action == "" && (!now.Residue || p.Residue)
	})
	return t.check()
}

// goBack gives each package the first state that a rollback's operations found it in.
func (t *transaction) goBack() {
	first, last, named := map[string]pkgmanager.Package{}, map[string]pkgmanager.Package{}, map[string]bool{}
	for _, op := range t.Since {
		named[stateOf(op.From).Package.Name] = true
		for _, p := range stateOf(op.From).all() {
			// If nodectl had given the package back, what others did with it afterwards is what it found.
			was, seen := first[p.Name]
			if !seen || was.Version == last[p.Name].Version && was.Version != p.Version && !p.Broken {
				first[p.Name] = p
			}
		}
		for _, p := range stateOf(op.To).all() {
			last[p.Name] = p
		}
	}
	for _, name := range slices.Sorted(maps.Keys(first)) {
		was, now := first[name], t.installed.Get(name)
		switch was.Broken = false; {
		case was.Version == last[name].Version && was.Version != now.Version && !now.Broken:
			// nodectl left its version as it found it, so the difference is others'.
		case !was.Installed() && now.Installed() && !now.Auto && !now.Broken && !named[name]:
			t.warn(name + " stays: it has since been installed by name")
		case !was.Installed() && now.Installed():
			t.unwanted[name] = was
		case !named[name] && now.Version != last[name].Version && now.Version != was.Version:
			t.warn(name + " is left as it is: others have changed it since")
		default:
			t.target[name] = was
		}
	}
}

// ask adds what a declared package needs to the request.
func (t *transaction) ask(ctx context.Context, part *tasks.Part) error {
	want, name := desiredOf(part.Want), t.nameOf(part)
	last, earlier := stateOf(part.Past.Last()), stateOf(part.Past.Earlier())
	if want.Hold != nil && *want.Hold {
		if err := t.manager.CanHold(); err != nil {
			return err
		}
	}
	// What a repair started from is drift, and no state to go back to.
	if !want.Absent {
		delete(t.unwanted, name)
	}
	if !want.accepts(t.after(name), last, earlier) {
		delete(t.target, name)
	}
	switch now := t.after(name); {
	case want.accepts(now, last, earlier) && now.Broken:
		now.Broken = false
		t.target[name] = now
	case want.accepts(now, last, earlier):
	case want.Absent:
		t.request.Remove = append(t.request.Remove, name)
	case want.Source != "":
		return t.askForFile(ctx, name, want.Source)
	case want.Version != "" && want.accepts(last.Package) && t.files[last.Package.String()] != "":
		// The repository may have dropped that version by now.
		return t.askForFile(ctx, name, t.files[last.Package.String()])
	default:
		t.request.Install = append(t.request.Install, pkgmanager.Package{Name: name, Version: want.Version})
	}
	return nil
}

// release adds what a package that leaves the spec needs to the target.
func (t *transaction) release(part *tasks.Part) {
	name, found := t.nameOf(part), stateOf(part.Past.Found())
	if part.Change.Action == tasks.Update {
		now := t.installed.Get(name)
		now.Held, now.Broken = found.Package.Held, false
		t.target[name] = now
		return
	}
	for _, was := range found.all() {
		switch now := t.installed.Get(was.Name); {
		case t.declared(was.Name) != nil || was.Installed() == now.Installed():
		case was.Installed() && part.Change.Action == tasks.Create:
			t.target[was.Name] = was
		case !was.Installed() && (was.Name == name || now.Auto):
			// As with `apt remove`, the configuration files stay.
			t.unwanted[was.Name] = pkgmanager.Package{Name: was.Name, Residue: true}
		}
	}
}

func (t *transaction) resolve(ctx context.Context) error {
	if len(t.request.Install)+len(t.request.Files)+len(t.request.Remove) == 0 {
		return nil
	}
	resolved, err := t.manager.Resolve(ctx, t.dir, t.request)
	if leaving := t.leavingHeld(); err != nil && len(leaving) > 0 {
		// The package manager does not remove a held package unasked, even if it is in the way.
		request := t.request
		request.Remove = slices.Concat(request.Remove, leaving)
		if without, retryErr := t.manager.Resolve(ctx, t.dir, request); retryErr == nil {
			resolved, err = without, nil
		}
	}
	if err != nil {
		return t.blame(err)
	}
	for _, p := range resolved {
		now := t.installed.Get(p.Name)
		if fromFile, has := t.inspected[now.Name]; has && fromFile.Version == p.Version {
			p.Details = fromFile.Details
		}
		p.Name, p.Residue = now.Name, !p.Installed()
		p.Held = now.Held && p.Installed()
		p.Auto = p.Installed() && (now.Auto || !now.Installed()) && t.declared(p.Name) == nil
		t.target[p.Name] = p
	}
	return nil
}

// leavingHeld returns the unwanted packages whose hold is nodectl's own.
func (t *transaction) leavingHeld() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.unwanted)), func(name string) bool { return !t.installed.Get(name).Held || !t.ownsHold(name) })
}

// dropUnwanted removes the unwanted packages that nothing needs.
func (t *transaction) dropUnwanted() {
	world := map[string]pkgmanager.Package{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(t.installed.Packages)), slices.Collect(maps.Keys(t.target))) {
		p, now := t.after(name), t.installed.Get(name)
		switch {
		case p.Version == now.Version:
			p.Details = now.Details
		case p.Provides == nil:
			// It goes back to a version that did without all that has come since.
			p.Provides = now.Provides
		}
		if p.Installed() {
			world[name] = p
		}
	}
	names := slices.Sorted(maps.Keys(t.unwanted))
	// In a rollback, what an old package recommends was not there before either.
	needed := pkgmanager.Needed(world, names, !t.Rollback)
	for _, name := range names {
		switch user, stays := needed[name]; {
		case !stays:
			t.target[name] = t.unwanted[name]
		case t.Rollback || !t.installed.Get(name).Auto:
			t.warn(name + " stays: " + user + " needs it")
		}
	}
}

// settle checks that a declared package ends as declared, and gives it its hold.
func (t *transaction) settle(part *tasks.Part) error {
	want, name := desiredOf(part.Want), t.nameOf(part)
	p, now := t.after(name), t.installed.Get(name)
	switch {
	case want.accepts(p, t.knownSources(part)...), t.Preview && want.Source != "" && t.inspected[name].Name == "":
	case !p.Installed() && !now.Installed():
		return fmt.Errorf("%s is only a name that other packages provide; name one of those", name)
	case p.Installed() == now.Installed() && p.Version == now.Version:
		return fmt.Errorf("the package manager would leave it at %s", cmp.Or(now.Version, "no version"))
	default:
		return fmt.Errorf("it cannot be had as it is declared together with %s: the package manager would make it %s", t.askedFor(), cmp.Or(p.Version, "absent"))
	}
	if want.Hold != nil && p.Installed() {
		p.Held = *want.Hold
		t.target[name] = p
	}
	return nil
}

// askedFor names the changes that the package manager was asked for.
func (t *transaction) askedFor() string {
	names := slices.Sorted(maps.Keys(t.inspected))
	for _, p := range t.request.Install {
		names = append(names, p.Name)
	}
	for _, name := range t.request.Remove {
		names = append(names, "the removal of "+name)
	}
	return strings.Join(names, ", ")
}

// knownSources returns the states that tell which version a task's source holds.
func (t *transaction) knownSources(part *tasks.Part) []*state {
	known := []*state{stateOf(part.Past.Last()), stateOf(part.Past.Earlier())}
	if p, has := t.inspected[t.nameOf(part)]; has {
		known = append(known, &state{Package: p, Source: p.File})
	}
	return known
}

// check refuses what would harm the node, or go against an administrator's word.
func (t *transaction) check() error {
	for _, name := range slices.Sorted(maps.Keys(t.installed.Packages)) {
		now := t.installed.Get(name)
		p, changes := t.target[name]
		switch {
		case now.Broken && !changes && len(t.target) > 0:
			return fmt.Errorf("the installation of %s was not finished, and no package can be changed until it is; on Debian, run `dpkg --configure -a`", name)
		case !changes || p.Version == now.Version:
		case now.Essential && !p.Installed():
			return fmt.Errorf("it would remove %s, which the system cannot do without", name)
		case now.Held && !t.Rollback && !t.ownsHold(name):
			return fmt.Errorf("it would change %s, which is held; declare that package with `hold: true` or `hold: false`", name)
		}
	}
	return nil
}

// ownsHold reports whether the spec decides on a package's hold, or nodectl set it.
func (t *transaction) ownsHold(name string) bool {
	return slices.ContainsFunc(t.Parts, func(part tasks.Part) bool {
		setByUs := stateOf(part.Past.Last()).Package.Held && !stateOf(part.Past.Found()).Package.Held
		return t.nameOf(&part) == name && (desiredOf(part.Want).Hold != nil || setByUs)
	})
}

func (t *transaction) warn(text string) { t.warnings = append(t.warnings, text) }
