package wiring

import "nodectl/tasks"

func (p *Parts) certKinds() tasks.Kinds { return nil }
