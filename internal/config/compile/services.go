package compile

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
	"nodectl/tasks/service"
)

// unitFile is a unit file or a drop-in that the spec writes.
type unitFile struct {
	*entry
	path   string
	dropIn bool
	// known means that the text is inline, and settings are what it says.
	known    bool
	settings systemd.Settings
}

// unitFiles are by the name of their unit or template.
type unitFiles map[string][]unitFile

func (c *compiler) services(context.Context) {
	files := c.plainUnitFiles()
	for _, s := range c.spec.Services {
		if !systemd.ValidName(s.Name) {
			c.fail(s.At.Errorf("%q is not a unit's name", s.Name))
		}
		files[s.Name] = append(files[s.Name], c.addParts(s)...)
	}
	for _, s := range c.spec.Services {
		c.addService(s, files.of(s.Name))
	}
	c.linkGeneratedUnits(files)
}

// of returns a unit's files in the order that systemd reads them.
func (files unitFiles) of(unit string) []unitFile {
	own := slices.Concat(files[systemd.TemplateOf(unit)], files[unit])
	order := func(f unitFile) string {
		if f.dropIn {
			return path.Base(f.path)
		}
		return ""
	}
	slices.SortStableFunc(own, func(a, b unitFile) int { return strings.Compare(order(a), order(b)) })
	return own
}

// plainUnitFiles finds the unit files and drop-ins that are declared under `files`.
// Each owes a daemon-reload if the spec has anything to do with its unit.
func (c *compiler) plainUnitFiles() unitFiles {
	files, folders := unitFiles{}, systemd.SearchPath()
	triggered := sync.OnceValue(c.triggeredUnits)
	for i := range c.spec.Files {
		f := &c.spec.Files[i]
		if !strings.Contains(f.Path, "/systemd/") {
			continue
		}
		dir, unit := path.Dir(f.Path), path.Base(f.Path)
		file := unitFile{entry: c.byID[tasks.NewID("file", f.Path)], path: f.Path, dropIn: strings.HasSuffix(dir, ".d")}
		if file.dropIn {
			dir, unit = path.Dir(dir), strings.TrimSuffix(path.Base(dir), ".d")
		}
		if file.entry == nil || !slices.Contains(folders, dir) || !systemd.ValidName(unit) {
			continue
		}
		if file.known = f.Content != nil && !f.IfMissing && f.Creates == ""; file.known {
			file.settings = systemd.Parse(*f.Content)
		}
		if len(f.Restarts)+len(f.Reloads) > 0 || triggered()[unit] {
			file.notify(service.Manager, tasks.Refresh)
		}
		files[unit] = append(files[unit], file)
	}
	return files
}

// triggeredUnits returns the units that any entry restarts or reloads, and their templates.
func (c *compiler) triggeredUnits() map[string]bool {
	units := map[string]bool{}
	for _, t := range c.spec.AllTriggers() {
		for _, unit := range slices.Concat(t.Restarts, t.Reloads) {
			units[unit], units[systemd.TemplateOf(unit)] = true, true
		}
	}
	return units
}

func (f unitFile) notify(target tasks.ID, verb tasks.Verb) {
	if notice := (tasks.Notice{Target: target, Verb: verb}); !slices.Contains(f.Notify, notice) {
		f.Notify = append(f.Notify, notice)
	}
}

// addParts declares a service's text and drop-ins as files.
func (c *compiler) addParts(s spec.Service) (parts []unitFile) {
	add := func(file, text string, dropIn bool) {
		// A unit's text takes the place of a mask only if that is asked for.
		declared := spec.File{Entry: s.Entry, Path: file, Content: &text, Replace: !dropIn && s.Masked != nil && !*s.Masked}
		if s.Secret {
			declared.Secret = &s.Secret
		}
		e := c.addFile(declared)
		e.PartOf = unitID(s.Name)
		parts = append(parts, unitFile{entry: e, path: file, dropIn: dropIn, known: true, settings: systemd.Parse(text)})
	}
	if s.Unit != nil {
		add(path.Join(systemd.ConfigDir, s.Name), *s.Unit, false)
	}
	for _, name := range slices.Sorted(maps.Keys(s.DropIns)) {
		add(path.Join(systemd.ConfigDir, s.Name+".d", name), s.DropIns[name], true)
	}
	return parts
}

func (c *compiler) addService(s spec.Service, files []unitFile) {
	want := &service.Desired{
		Creates: s.Creates, Enabled: s.Enabled, Masked: s.Masked,
		Validate: s.Validate, Timeout: time.Duration(s.Timeout), Secret: s.Secret, Health: healthOf(s.Health),
	}
	e := c.add(s.At, unitID(s.Name), want)
	e.link(s.Entry, false)
	e.trigger(spec.Triggers{Reboot: s.Reboot})
	want.Keep = e.Keep
	want.Awaits = slices.DeleteFunc(slices.Clone(e.After), func(id tasks.ID) bool { return id.Kind() == "file" || id.Kind() == "cert" })
	var settings systemd.Settings
	for _, file := range files {
		e.After, settings = append(e.After, file.ID), append(settings, file.settings...)
		file.notify(service.Manager, tasks.Refresh)
		// A plain file that names the unit itself, or the machine, has said what it wants.
		if s.Reboot {
			file.notify(tasks.Machine, tasks.Reboot)
		} else if !file.notifies(e.ID) && !file.notifies(tasks.Machine) {
			file.notify(e.ID, tasks.Restart)
		}
		if file.known {
			want.Drafts = append(want.Drafts, systemd.Draft{Path: file.path, Install: file.settings.Section("Install")})
			want.Own = want.Own || !file.dropIn
		} else {
			want.Awaits = append(want.Awaits, file.ID)
		}
	}
	want.Mode = c.modeOf(s, settings)
	if s.Enabled == nil && s.Unit != nil && !s.Passive && len(settings.Section("Install")) > 0 {
		want.Enabled = new(true)
	}
	if s.Masked != nil && *s.Masked {
		e.writes = []string{path.Join(systemd.ConfigDir, s.Name)}
	}
	e.paysWith = needsOf(want)
}

// modeOf fills in the default, and never asks a unit that ends by design to be running.
func (c *compiler) modeOf(s spec.Service, settings systemd.Settings) service.Mode {
	mode := service.Mode(s.State)
	if mode == "" && s.Unit != nil && !s.Passive && !systemd.IsTemplate(s.Name) {
		mode = service.Running
	}
	if mode != service.Running || s.Unit == nil || settings.Value("Service", "Type") != "oneshot" || settings.IsTrue("Service", "RemainAfterExit") {
		return mode
	}
	stem := strings.TrimSuffix(s.Name, ".service")
	mode = service.Once
	if slices.ContainsFunc(c.spec.Services, func(other spec.Service) bool {
		return other.Name == stem+".timer" || other.Name == stem+".path" || other.Name == stem+".socket"
	}) {
		mode = service.Triggered
	}
	if s.State != "" {
		c.host.Diagnostics.Warn(fmt.Sprintf("%s: %s is a oneshot and cannot stay running, so it is taken as `state: %s`", s.At, s.Name, mode))
	}
	return mode
}

func healthOf(declared *spec.Health) service.Health {
	if declared == nil {
		return service.Health{}
	}
	return service.Health{None: declared.None, Settle: (*time.Duration)(declared.Settle), Probe: probeOf(declared.Probe)}
}

// needsOf lists the programs and paths that a unit's `validate` and probe need.
func needsOf(want *service.Desired) []string {
	needs := slices.Clone(want.Validate[:min(1, len(want.Validate))])
	if p := want.Health.Probe; p != nil {
		if needs = append(needs, p.Exec[:min(1, len(p.Exec))]...); p.HTTP != nil && p.HTTP.CA != "" {
			needs = append(needs, p.HTTP.CA)
		}
	}
	return needs
}
