package compile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"nodectl/internal/config/spec"
	"nodectl/tasks"
	"nodectl/tasks/command"
)

// commandEntry is an entry of `commands`.
type commandEntry struct {
	Name    string            `yaml:"name" spec:"required,expand,line,id" doc:"The name in the task's ID."`
	Run     spec.Command      `yaml:"run" spec:"required,expandable" alias:"command,cmd,exec,shell" doc:"The command, as a list of arguments."`
	Unless  spec.Command      `yaml:"unless" spec:"expandable" alias:"not_if" doc:"A command that only looks, and succeeds once the work is done."`
	Creates string            `yaml:"creates" spec:"path" doc:"A path that exists once the work is done."`
	Undo    spec.Command      `yaml:"undo" spec:"expandable" doc:"A command that takes the work back, in an undo or a rollback."`
	User    string            `yaml:"user" spec:"expand,line,notEmpty" alias:"become_user" doc:"The user that all three run as. Default root."`
	Dir     string            `yaml:"dir" spec:"path" alias:"chdir,cwd" doc:"The folder that they run in. Default /."`
	Env     map[string]string `yaml:"env" spec:"expand,secret" alias:"environment" doc:"Further environment variables. Their values are never shown."`
	Timeout spec.Duration     `yaml:"timeout" spec:"positive" doc:"The deadline of each. Default 5m."`
	// Expand is unset once read.
	Expand bool `yaml:"expand" doc:"Replace ${name} in the arguments."`

	spec.Triggers `yaml:",inline"`
	spec.Entry    `yaml:",inline"`
}

func (c *commandEntry) Check() error {
	var problems []error
	if c.Expand = false; len(c.Run) == 0 {
		problems = append(problems, c.At.Of("run").Errorf("run: expected a command, as a list of arguments"))
	}
	if len(c.Unless) == 0 && c.Creates == "" {
		problems = append(problems, c.At.Errorf("a command needs unless or creates, which tells that its work is done; for one that follows a change, use a file's onChange"))
	}
	for name, value := range c.Env {
		if name == "" || strings.ContainsAny(name, "= \x00") || strings.ContainsRune(value, 0) {
			problems = append(problems, c.At.Of("env").Errorf("env: expected `NAME: value` lines"))
		}
	}
	return errors.Join(problems...)
}

var commandSection = spec.List[commandEntry]{Key: "commands", Doc: "Commands that run unless a guard says that their work is done."}

func (c *compiler) commands(context.Context) {
	for _, declared := range commandSection.Entries(c.spec) {
		want := &command.Desired{
			Run: declared.Run, Undo: declared.Undo, Unless: declared.Unless, Creates: declared.Creates,
			User: declared.User, Dir: declared.Dir, Timeout: time.Duration(declared.Timeout),
		}
		for _, name := range slices.Sorted(maps.Keys(declared.Env)) {
			want.Env = append(want.Env, name+"="+declared.Env[name])
		}
		e := c.add(declared.At, tasks.NewID("command", declared.Name), want)
		e.link(declared.Entry, true)
		e.trigger(declared.Triggers)
		e.reads, e.owners = declared.Run[:1:1], []string{declared.User}
	}
}

// linkCommands runs the commands in the spec's order, and as late as can be, since nothing
// tells what they need. Only what uses the path that a command creates comes after it.
func (g *graph) linkCommands() {
	commands := g.ofKind("command")
	for _, e := range commands {
		if creates := e.Want.(*command.Desired).Creates; creates != "" {
			g.putBefore(e, func(other *entry) bool { return other.uses(creates) || g.mentions(other, creates) })
		}
	}
	for i, e := range commands {
		g.putAfter(e, commands[:i])
	}
	for _, e := range commands {
		earlier := g.preceding(e.ID)
		g.putAfter(e, slices.DeleteFunc(slices.Clone(g.entries), func(other *entry) bool {
			return earlier[other.ID] || !other.isOnNode() || other.ID.Kind() == "command"
		}))
	}
}

// mentions reports whether an entry is a unit whose text names a path.
func (g *graph) mentions(e *entry, name string) bool {
	return serviceOf(e) != nil && slices.ContainsFunc(g.spec.Services, func(s spec.Service) bool {
		texts := append(slices.Collect(maps.Values(s.DropIns)), *cmp.Or(s.Unit, new("")))
		return unitID(s.Name) == e.ID && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, name) })
	})
}
