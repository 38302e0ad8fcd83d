package spec

import (
	"strings"
)

const unmanagedRoot = "path: / itself cannot be managed"

// Entry is what files, services, mounts and certificates share.
type Entry struct {
	At    Position `yaml:"-"`
	After []string `yaml:"after" spec:"expand,line,notEmpty" alias:"requires,require,dependsOn,depends_on" doc:"IDs of tasks that come first, such as file:/etc/hosts or service:containerd."`
	// OnRemove is empty for the default.
	OnRemove string `yaml:"onRemove" enum:"keep,release" doc:"When the entry leaves the spec: keep leaves the node as it is, release puts back what was found."`

	Conditions `yaml:",inline"`
}

// hasEntry is implemented by the types that embed Entry.
type hasEntry interface{ entry() *Entry }

func (e *Entry) entry() *Entry { return e }

// begin returns an empty checklist for an entry's own checks.
func (e *Entry) begin() checklist { return checklist{at: e.At} }

// checkEntry checks and tidies the fields that all entries share.
func (f *Format) checkEntry(e *Entry) error {
	c := e.begin()
	for i, id := range e.After {
		if id == "" {
			// The decoder has reported why it could not read this one.
			continue
		}
		var err error
		if e.After[i], err = f.cleanID(id); err != nil {
			c.refuse(true, "after", "after: "+err.Error())
		}
	}
	return c.err()
}

// Triggers name units, each with its suffix.
type Triggers struct {
	Restarts []string `yaml:"restarts" spec:"unit" alias:"notify" doc:"Units to restart after a change."`
	Reloads  []string `yaml:"reloads" spec:"unit" doc:"Units to reload after a change. A restart replaces a reload."`
	Before   []string `yaml:"before" spec:"unit" doc:"Units that start only after this entry is in place."`
	Reboot   bool     `yaml:"reboot" spec:"expand" doc:"A change takes effect only after a reboot."`
}

func (t *Triggers) triggers() Triggers { return *t }

func (c *checklist) ownership(owner, group string) {
	const advice = ": expected one name or number; owner and group are separate keys"
	c.refuse(strings.ContainsAny(owner, ":/ \t") || strings.HasPrefix(owner, "-"), "owner", "owner"+advice)
	c.refuse(strings.ContainsAny(group, ":/ \t") || strings.HasPrefix(group, "-"), "group", "group"+advice)
}
