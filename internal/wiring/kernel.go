package wiring

import "nodectl/tasks"

func (p *Parts) kernelKinds() tasks.Kinds { return nil }
