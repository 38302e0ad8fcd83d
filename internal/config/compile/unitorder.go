package compile

import (
	"maps"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/systemd"
	"nodectl/tasks"
)

// orderer adds links that are only preferences: one that would close a cycle is left out.
type orderer struct {
	*compiler
	// waiters are, for each task, those that cannot be done until it is. They are found when first needed.
	waiters map[tasks.ID][]tasks.ID
}

// orderUnits has declared units start after the programs and units that their
// texts name, and nodectl's own last. All other links must be known by now.
func (c *compiler) orderUnits() {
	o := &orderer{compiler: c}
	settings := make([]systemd.Settings, len(c.spec.Services))
	for i, s := range c.spec.Services {
		settings[i] = settingsOf(s)
		o.followOrder(s.Name, settings[i])
	}
	// These imply no order to systemd, so they give way to those that do.
	for i, s := range c.spec.Services {
		for _, first := range settings[i].Units(s.Name, "Unit", "Requires", "Requisite", "BindsTo", "PartOf", "Wants") {
			o.prefer(unitID(first), s.Name)
		}
	}
	for _, s := range c.spec.Services {
		for i := 0; isOurs(s.Name) && i < len(c.spec.Services); i++ {
			if other := c.spec.Services[i].Name; !isOurs(other) {
				o.prefer(unitID(other), s.Name)
			}
		}
	}
}

func (o *orderer) followOrder(unit string, settings systemd.Settings) {
	for _, setting := range settings.Section("Service") {
		if strings.HasPrefix(setting.Key, "Exec") || setting.Key == "EnvironmentFile" {
			program, _, _ := strings.Cut(strings.TrimLeft(setting.Value, "@-:+!"), " ")
			o.prefer(tasks.NewID("file", program), unit)
		}
	}
	for _, first := range settings.Units(unit, "Unit", "After") {
		o.prefer(unitID(first), unit)
	}
	for _, then := range settings.Units(unit, "Unit", "Before") {
		o.prefer(unitID(unit), then)
	}
	// systemd refuses to start a socket whose service is running.
	if stem, isSocket := strings.CutSuffix(unit, ".socket"); isSocket {
		o.prefer(unitID(unit), stem+".service")
	}
}

// prefer has a unit wait for a task, if both are declared.
func (o *orderer) prefer(first tasks.ID, unit string) {
	e := o.byID[unitID(unit)]
	if e == nil || o.byID[first] == nil || slices.Contains(e.PayAfter, first) {
		return
	}
	if o.waiters == nil {
		o.waiters = waitersOf(o.entries)
	}
	if !leadsTo(o.waiters, e.ID, first, map[tasks.ID]bool{}) {
		e.PayAfter, o.waiters[first] = append(e.PayAfter, first), append(o.waiters[first], e.ID)
	}
}

func isOurs(unit string) bool {
	return strings.HasPrefix(unit, "nodectl.") || strings.HasPrefix(unit, "nodectl-")
}

func settingsOf(s spec.Service) (settings systemd.Settings) {
	if s.Unit != nil {
		settings = systemd.Parse(*s.Unit)
	}
	for _, name := range slices.Sorted(maps.Keys(s.DropIns)) {
		settings = append(settings, systemd.Parse(s.DropIns[name])...)
	}
	return settings
}

func waitersOf(entries []*entry) map[tasks.ID][]tasks.ID {
	waiters := map[tasks.ID][]tasks.ID{}
	for _, e := range entries {
		for _, first := range slices.Concat(e.After, e.PayAfter) {
			waiters[first] = append(waiters[first], e.ID)
		}
		for _, notice := range e.Notify {
			waiters[e.ID] = append(waiters[e.ID], notice.Target)
		}
		if len(e.Precedes) > 0 {
			waiters[e.ID] = append(waiters[e.ID], e.Precedes...)
		}
	}
	return waiters
}

func leadsTo(waiters map[tasks.ID][]tasks.ID, from, to tasks.ID, visited map[tasks.ID]bool) bool {
	if from == to || visited[from] {
		return from == to
	}
	visited[from] = true
	return slices.ContainsFunc(waiters[from], func(next tasks.ID) bool { return leadsTo(waiters, next, to, visited) })
}
