package compile

import (
	"context"

	"nodectl/internal/spec"
	"nodectl/tasks"
)

func (c *compiler) files(context.Context) {}

// addFile declares one file, folder or symlink whose content, if any, is inline.
// Other sections use it for the files that are parts of their tasks.
func (c *compiler) addFile(f spec.File) *entry { return c.add(f.At, tasks.NewID("file", f.Path), nil) }
