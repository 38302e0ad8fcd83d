package wiring

import "nodectl/tasks"

func (p *Parts) fileKinds() tasks.Kinds { return nil }
