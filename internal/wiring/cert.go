package wiring

import (
	"nodectl/tasks"
	"nodectl/tasks/cert"
)

func (p *Parts) certKinds() tasks.Kinds { return tasks.Kinds{cert.New(p.Host, p.FS, p.Fetch)} }
