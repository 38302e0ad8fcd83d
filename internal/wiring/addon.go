package wiring

import "nodectl/tasks"

func (p *Parts) addonKinds() tasks.Kinds { return nil }
