package planner_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/planner"
	"nodectl/tasks"
)

// filesKind stands for the kind that restores places. The planner must call none of its Restorer methods.
type filesKind struct {
	plainKind
}

var _ tasks.Restorer = filesKind{}

func (filesKind) PlanRestore(context.Context, []tasks.Restoration) {
	panic("the planner looked at the node")
}
func (filesKind) Undo(context.Context, []tasks.Restoration)  { panic("the planner changed the node") }
func (filesKind) ClearStaged(context.Context, []tasks.Place) { panic("the planner changed the node") }

func (filesKind) DropDisplaced(context.Context, []string, bool) error {
	panic("the planner changed the node")
}

func (filesKind) DeriveEffects(context.Context, []tasks.Op, []tasks.PlaceTarget) [][]tasks.Effect {
	panic("the planner looked at the node")
}

func restoration(id, writer string) tasks.Restoration {
	return tasks.Restoration{
		ID: idOf(id), Change: tasks.Change{Action: tasks.Update, From: &value{"now"}, To: &value{"then"}},
		Target: tasks.PlaceTarget{Path: idOf(id).Name(), Writer: tasks.EffectWriter{Task: string(idOf(writer))}, LastTask: string(idOf(writer))},
	}
}

func TestARollbackReplacesDiffsWithRestores(t *testing.T) {
	w := newWorld(t)
	w.applied("files:/link=v1; files:/link/f=1 after:files:/link restarts:old; files:/other=1; s=1")
	w.applied("files:/link=v2; files:/link/f=2 after:files:/link restarts:new; files:/other=1; files:/added=1; s=2")
	w.edit("files:/other=drifted")
	in := w.backTo(1)
	plan := w.plan(in, planner.Node)
	link, file := restoration("files:/link", "files:/link"), restoration("files:/v2/f", "files:/link/f")
	plan.SetRestores([]*planner.Step{in.RestoreStep(&link), in.RestoreStep(&file)})
	assert.Equal(t, "/added release; /link now>then; /v2/f now>then restart:old restart:new; "+
		"/link; /link/f; /other drifted>1 drift repair; s 2>1", summaries(plan))
	assert.False(t, in.NeedsLook(plan.Releases[0][0].Task))

	target := file.Target
	target.Drift = true
	told := in.Restoration(target)
	assert.Equal(t, []any{&value{"1"}, &value{"2"}, &value{"1"}}, []any{told.Want, told.Former, told.Earlier})
}

func TestHowARestoreIsReported(t *testing.T) {
	w := newWorld(t)
	w.applied("a=1")
	in := w.backTo(0)
	for name, c := range map[string]struct {
		id, writer, obstacle string
		want                 tasks.Task
		warns                bool
	}{
		"a task's own path":         {id: "files:/a", writer: "files:/a"},
		"a member of its folder":    {id: "files:/a/x", writer: "files:/a"},
		"a folder made on the way":  {id: "files:/a", writer: "files:/a/x", want: tasks.Task{Implicit: true}},
		"another kind's file":       {id: "files:/key", writer: "cert", want: tasks.Task{PartOf: idOf("cert")}},
		"a path with an obstacle":   {id: "files:/a", writer: "files:/a", obstacle: "it is busy", warns: true},
		"a parent that has to stay": {id: "files:/a", writer: "files:/a/x", obstacle: "it is not empty", want: tasks.Task{Implicit: true}},
	} {
		r := restoration(c.id, c.writer)
		r.Obstacle, c.want.ID = c.obstacle, r.ID
		step := in.RestoreStep(&r)
		assert.Equal(t, &c.want, step.Task, name)
		assert.Equal(t, c.warns, len(step.Warnings) > 0, name)
		assert.Equal(t, idOf(c.writer), step.Writer(), name)
	}

	// A trial's revert goes on past a place that fails.
	in.Run.Persevere = true
	r := restoration("files:/a", "files:/a")
	r.Err = errors.New("cannot")
	assert.True(t, in.RestoreStep(&r).Repair)
}
