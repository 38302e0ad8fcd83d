package wiring

import "nodectl/tasks"

func (p *Parts) unitKinds() tasks.Kinds { return nil }
