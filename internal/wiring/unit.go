package wiring

import (
	"nodectl/tasks"
	"nodectl/tasks/check"
	"nodectl/tasks/mount"
	"nodectl/tasks/service"
)

func (p *Parts) unitKinds() tasks.Kinds {
	return tasks.Kinds{mount.New(p.Host, p.FS, p.Systemd), service.New(p.Host, p.FS, p.Systemd), check.New()}
}
