package compile

import (
	"maps"
	"slices"
	"strings"

	"nodectl/internal/spec"
	"nodectl/internal/systemd"
	"nodectl/tasks"
)

// orderUnits has declared units restart in the order that their texts give, and
// nodectl's own last. These are preferences: one that would close a cycle is left
// out, so all other links must be known by now.
func (c *compiler) orderUnits() {
	if len(c.spec.Services) < 2 {
		return
	}
	var waiters map[tasks.ID][]tasks.ID
	prefer := func(first, then string) {
		e, before := c.byID[unitID(then)], unitID(first)
		if e == nil || c.byID[before] == nil || slices.Contains(e.PayAfter, before) {
			return
		}
		if waiters == nil {
			waiters = c.waiters()
		}
		if !leadsTo(waiters, e.ID, before, map[tasks.ID]bool{}) {
			e.PayAfter, waiters[before] = append(e.PayAfter, before), append(waiters[before], e.ID)
		}
	}
	for _, s := range c.spec.Services {
		settings := settingsOf(s)
		for _, first := range settings.Units(s.Name, "Unit", "After") {
			prefer(first, s.Name)
		}
		for _, then := range settings.Units(s.Name, "Unit", "Before") {
			prefer(s.Name, then)
		}
		// systemd refuses to start a socket whose service is running.
		if stem, isSocket := strings.CutSuffix(s.Name, ".socket"); isSocket {
			prefer(s.Name, stem+".service")
		}
	}
	for _, s := range c.spec.Services {
		for _, first := range settingsOf(s).Units(s.Name, "Unit", "Requires", "Requisite", "BindsTo", "PartOf", "Wants") {
			prefer(first, s.Name)
		}
	}
	for _, s := range c.spec.Services {
		for i := 0; isOurs(s.Name) && i < len(c.spec.Services); i++ {
			if other := c.spec.Services[i].Name; !isOurs(other) {
				prefer(other, s.Name)
			}
		}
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

// waiters returns, for each task, those that cannot be done until it is.
func (c *compiler) waiters() map[tasks.ID][]tasks.ID {
	waiters := map[tasks.ID][]tasks.ID{}
	for _, e := range c.entries {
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
