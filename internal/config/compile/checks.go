package compile

import (
	"context"
	"time"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/probe"
	"nodectl/tasks"
	"nodectl/tasks/check"
)

func (c *compiler) checks(context.Context) {
	for _, declared := range c.spec.Checks {
		p := probeOf(declared.Probe)
		if p == nil {
			c.fail(declared.At.Errorf("a check needs http, tcp or exec"))
			continue
		}
		name := declared.Name
		if name == "" {
			name = p.Subject()
		}
		c.add(declared.At, tasks.NewID("check", name), &check.Desired{Probe: *p}).Judge = true
	}
}

// probeOf returns nil if no probe is given.
func probeOf(declared spec.Probe) *probe.Probe {
	p := &probe.Probe{TCP: declared.TCP, Exec: declared.Exec, Timeout: time.Duration(declared.Timeout)}
	if h := declared.HTTP; h != nil {
		p.HTTP = &probe.HTTP{URL: h.URL, Status: h.Status, Contains: h.Contains, CA: h.CA, ServerName: h.ServerName, Insecure: h.Insecure}
	}
	if p.HTTP == nil && p.TCP == "" && len(p.Exec) == 0 {
		return nil
	}
	return p
}
