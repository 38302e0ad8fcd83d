package compile

import (
	"cmp"
	"context"
	"slices"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/textedit"
	"nodectl/tasks"
	"nodectl/tasks/edit"
)

func (c *compiler) edits(context.Context) {
	for i := range c.spec.Edits {
		declared := &c.spec.Edits[i]
		want := &edit.Desired{
			Path: declared.Path, Before: declared.InsertBefore, After: declared.InsertAfter, Create: declared.Create,
			Validate: declared.Validate, Secrecy: secrecyOf(declared.Secret), FromPackage: len(c.spec.Packages) > 0,
		}
		if err := c.setParts(want, declared); err != nil {
			c.fail(declared.At.Errorf("merge: %w", err))
		}
		e := c.add(declared.At, tasks.NewID("edit", declared.Name), want)
		e.link(declared.Entry, declared.State == "absent")
		e.trigger(declared.Triggers)
		e.touches, e.needsFolder = []string{declared.Path}, declared.Create
		e.reads = append([]string{declared.Path}, declared.Validate[:min(1, len(declared.Validate))]...)
	}
}

func (c *compiler) setParts(want *edit.Desired, declared *spec.Edit) error {
	absent := declared.State == "absent"
	unlessAbsent := func(value string) string {
		if absent {
			return ""
		}
		return value
	}
	switch {
	case declared.Merge != "":
		settings, err := textedit.Settings(textedit.Format(declared.Format), string(declared.Merge))
		for _, setting := range settings {
			want.Set(c.host.Content, setting.Selector, "", unlessAbsent(setting.Value))
		}
		return err
	case declared.Match != "" && declared.Block == nil:
		want.Set(c.host.Content, textedit.Selector{Format: textedit.Line, Match: declared.Match, All: absent}, "", unlessAbsent(*cmp.Or(declared.Line, new(""))+"\n"))
	case declared.Line != nil:
		want.Set(c.host.Content, textedit.Selector{Format: textedit.Line, All: absent}, *declared.Line+"\n", unlessAbsent(*declared.Line+"\n"))
	default:
		selector := textedit.Selector{Format: textedit.Block, Block: declared.Name, Comment: cmp.Or(declared.Comment, "#")}
		want.Set(c.host.Content, selector, "", unlessAbsent(textedit.BlockValue(selector, *cmp.Or(declared.Block, new("")))))
	}
	return nil
}

// refuseEditOf reports an edit of a path whose whole content another task decides. Each would undo the other.
func (l *linker) refuseEditOf(e *entry, name string) {
	writer := l.writers[name]
	if writer == nil || e.ID.Kind() != "edit" {
		return
	}
	if want := fileOf(writer); want == nil || want.Type != rootfs.File || (want.Digest != "" || want.Embeds != nil) && want.Unless == "" {
		l.fail(e.at.Errorf("%s is edited here, and declared whole at %s; put the change there, or give that entry `ifMissing: true`", name, writer.at))
	}
}

// linkEdits has the edits of one path wait for the same tasks, so that they make one write.
func (g *graph) linkEdits() {
	byPath := map[string][]*entry{}
	for _, e := range g.ofKind("edit") {
		byPath[e.touches[0]] = append(byPath[e.touches[0]], e)
	}
	for _, e := range g.ofKind("edit") {
		for _, sibling := range byPath[e.touches[0]] {
			if sibling == e {
				continue
			}
			var waitsFor []*entry
			for _, id := range sibling.After {
				if first := g.byID[id]; first != nil && !slices.Contains(e.After, id) {
					waitsFor = append(waitsFor, first)
				}
			}
			g.putAfter(e, waitsFor)
		}
	}
}
