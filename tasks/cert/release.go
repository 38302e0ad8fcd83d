package cert

import (
	"strings"

	"nodectl/tasks"
)

// Release puts back what was found, unless that is a certificate which has expired.
func (*Kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen, found := asState(s.Observed), asState(s.Past.Found())
	if end := found.NotAfter(); found.hasCert() && !end.IsZero() && !s.Now.Before(end) && seen.paired() && s.Now.Before(seen.NotAfter()) {
		return tasks.Change{Remains: s.Rollback, Warnings: []string{"left in place: the certificate that it replaced expired at " + stamp(end)}}, nil
	}
	to := &state{Cert: found.Cert, Key: found.Key, CertFacts: found.CertFacts, KeyFacts: found.KeyFacts}
	// In a rollback, the task may have been taken on again since, at other paths.
	for _, f := range seen.files() {
		if _, covered := to.at(f.Path); !covered {
			to.Former = append(to.Former, file{Path: f.Path})
		}
	}
	switch {
	case seen.Same(to):
		return tasks.Change{}, nil
	case to.View().Absent:
		return tasks.Change{Action: tasks.Delete, Reason: "no longer in the spec", To: to}, nil
	}
	return tasks.Change{Action: tasks.Update, Reason: "no longer in the spec; put back as found", To: to}, nil
}

// move adds to a goal the release of the paths that are no longer declared.
func (c *chooser) move(to *state) (reason string) {
	if len(c.seen.Former) == 0 {
		return ""
	}
	var paths []string
	for _, former := range c.seen.Former {
		original, _ := asState(c.Past.Found()).at(former.Path)
		to.Former, paths = append(to.Former, original), append(paths, former.Path)
	}
	return "moved from " + strings.Join(paths, " and ")
}

// found returns what a later release must put back, or nil if the task's paths have not changed.
func (c *chooser) found(inherited []file) tasks.State {
	// A pair that leaves one file for two takes on a path without giving one up.
	splits := c.last.combined() && !c.seen.combined()
	if len(c.seen.Former)+len(inherited) == 0 && !splits {
		return nil
	}
	next := &state{Cert: c.seen.Cert, Key: c.seen.Key, CertFacts: c.seen.CertFacts}
	for _, known := range []*state{asState(c.Past.Found()), {Former: inherited}} {
		if original, covered := known.at(next.Cert.Path); covered {
			next.Cert, next.CertFacts = original, known.CertFacts
		}
		if original, covered := known.at(next.Key.Path); covered {
			next.Key = original
		}
	}
	return next
}
