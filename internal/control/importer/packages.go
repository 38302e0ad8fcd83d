package importer

import (
	"context"
	"errors"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/pkgmanager"
)

// addPackage pins only a package that is held. Otherwise the next security update would count as drift.
func (im *importer) addPackage(ctx context.Context, name string) error {
	if im.Host.Offline {
		return errors.New("packages are not read under --root")
	}
	manager, err := pkgmanager.Find(im.Host)
	if err != nil {
		return err
	}
	inventory, err := manager.Installed(ctx)
	if err != nil {
		return err
	}
	installed := inventory.Get(name)
	if !installed.Installed() {
		return errors.New("it is not installed")
	}
	entry := spec.Package{Name: installed.Name, Entry: spec.Entry{OnRemove: keep}}
	if installed.Held {
		entry.Version, entry.Hold = installed.Version, new(true)
	}
	im.packages[entry.Name] = entry
	return nil
}
