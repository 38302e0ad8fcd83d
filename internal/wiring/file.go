package wiring

import (
	"nodectl/tasks"
	"nodectl/tasks/file"
)

func (p *Parts) fileKinds() tasks.Kinds { return tasks.Kinds{file.New(p.Host, p.FS)} }
