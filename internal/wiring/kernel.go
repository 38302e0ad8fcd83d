package wiring

import (
	"nodectl/tasks"
	"nodectl/tasks/image"
	"nodectl/tasks/module"
	"nodectl/tasks/swap"
	"nodectl/tasks/sysctl"
)

func (p *Parts) kernelKinds() tasks.Kinds {
	return tasks.Kinds{sysctl.New(p.Host), module.New(p.Host), swap.New(p.Host), image.New(p.Host)}
}
