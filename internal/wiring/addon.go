package wiring

import (
	"nodectl/tasks"
	"nodectl/tasks/addon"
)

func (p *Parts) addonKinds() tasks.Kinds { return tasks.Kinds{addon.New(p.Host)} }
