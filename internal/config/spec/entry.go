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
	// When is nil once read: an entry that it rules out is dropped.
	When *When `yaml:"when" doc:"Limits the entry to the nodes that match every key given."`
}

// begin starts an entry's checks with those of the shared fields.
func (e *Entry) begin() checklist {
	c := checklist{at: e.At}
	e.When = nil
	for i, id := range e.After {
		var err error
		switch kind, name, _ := strings.Cut(id, ":"); kind {
		case "file", "mount":
			name, err = cleanPath(name)
			e.After[i] = kind + ":" + name
		case "service":
			name, err = fullUnitName(name)
			e.After[i] = kind + ":" + name
		case "cert", "sysctl", "module", "image", "addon", "check", "swap", "":
		default:
			c.refuse(true, "after", "after: expected task IDs such as file:/etc/hosts, service:app, mount:/data, cert:ca, sysctl:KEY, module:NAME, image:REF or swap")
		}
		if err != nil {
			c.refuse(true, "after", "after: the name in a task ID "+err.Error())
		}
	}
	return c
}

// Triggers name units, each with its suffix.
type Triggers struct {
	Restarts []string `yaml:"restarts" spec:"unit" alias:"notify" doc:"Units to restart after a change."`
	Reloads  []string `yaml:"reloads" spec:"unit" doc:"Units to reload after a change. A restart replaces a reload."`
	Before   []string `yaml:"before" spec:"unit" doc:"Units that start only after this entry is in place."`
}

func (c *checklist) ownership(owner, group string) {
	const advice = ": expected one name or number; owner and group are separate keys"
	c.refuse(strings.ContainsAny(owner, ":/ \t") || strings.HasPrefix(owner, "-"), "owner", "owner"+advice)
	c.refuse(strings.ContainsAny(group, ":/ \t") || strings.HasPrefix(group, "-"), "group", "group"+advice)
}
