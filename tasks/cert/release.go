package cert

import "nodectl/tasks"

// Release puts back what was found, unless that is a certificate which has expired.
func (*Kind) Release(s tasks.Situation) (tasks.Change, error) {
	seen, found := asState(s.Observed), asState(s.Past.Found())
	if end := found.NotAfter(); found.hasCert() && !end.IsZero() && !s.Now.Before(end) && seen.paired() && s.Now.Before(seen.NotAfter()) {
		return tasks.Change{Warnings: []string{"left in place: the certificate that it replaced expired at " + stamp(end)}}, nil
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
