package importer

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/systemd"
)

// addUnit adds a unit with what the administrator has given it. What its package ships stays the package's.
func (im *importer) addUnit(ctx context.Context, name string) error {
	if !systemd.ValidName(name) {
		name += ".service"
	}
	if !systemd.ValidName(name) {
		return errors.New("it is no unit's name; a path needs a slash, as in ./name")
	}
	unit, enablement, err := im.Systemd.Describe(name)
	if err != nil {
		return err
	}
	if unit.File == "" && unit.Mask == "" {
		return errors.New("there is no such unit; a path needs a slash, as in ./name")
	}
	service := spec.Service{Name: unit.Name, Entry: spec.Entry{OnRemove: keep}}
	if err := im.addTexts(ctx, unit, &service); err != nil {
		return err
	}
	if unit.Mask != "" {
		service.Masked = new(true)
		im.claim(unit.Mask)
	} else {
		if len(enablement.Wanted)+len(enablement.AlsoWanted) > 0 {
			service.Enabled = new(enablement.Enabled())
		}
		for _, link := range enablement.Present {
			im.claim(link.Path)
		}
		service.State, err = im.stateOf(ctx, unit, &service)
	}
	im.services[unit.Name] = service
	return err
}

// claim keeps a path that a service stands for out of the files.
func (im *importer) claim(name string) {
	if place, err := im.FS.Resolve(name); err == nil {
		im.ofUnits = append(im.ofUnits, place)
	}
}

// addTexts puts a unit's own plain files in its entry. A secret one, a link, or a template's becomes a file.
func (im *importer) addTexts(ctx context.Context, unit systemd.Unit, service *spec.Service) error {
	own := path.Join(systemd.ConfigDir, unit.Name)
	for _, name := range slices.Concat([]string{unit.File}, unit.DropIns) {
		if !strings.HasPrefix(name, systemd.ConfigDir+"/") || name == unit.Mask {
			continue
		}
		f, place, err := im.describe(ctx, name)
		switch {
		case err != nil:
			return err
		case f.Content != nil && name == own && unit.Mask == "" && len(systemd.Parse(*f.Content)) > 0:
			service.Unit = f.Content
		case f.Content != nil && path.Dir(name) == own+".d":
			if service.DropIns == nil {
				service.DropIns = map[string]string{}
			}
			service.DropIns[path.Base(name)] = *f.Content
		default:
			im.files[place] = f
			continue
		}
		im.claim(name)
	}
	return nil
}

// stateOf is empty where the default leaves the unit as it is.
func (im *importer) stateOf(ctx context.Context, unit systemd.Unit, service *spec.Service) (string, error) {
	if systemd.IsTemplate(unit.Name) {
		return "", nil
	}
	onDemand, err := im.runsOnDemand(unit)
	switch {
	case err != nil:
		return "", err
	case onDemand && service.Unit != nil:
		return "triggered", nil
	case onDemand, im.Host.Offline && service.Unit == nil:
		return "", nil
	}
	// In an image, what is enabled is what will be running.
	up := service.Enabled != nil && *service.Enabled
	if !im.Host.Offline {
		status, err := im.Systemd.Status(ctx, unit.Name)
		if err != nil {
			return "", err
		}
		up = status.Up()
	}
	if up {
		return "running", nil
	}
	return "stopped", nil
}

// runsOnDemand is true of a service that is up or down as it happens: a job, or one that another unit starts.
func (im *importer) runsOnDemand(unit systemd.Unit) (bool, error) {
	stem, isService := strings.CutSuffix(unit.Name, ".service")
	if !isService {
		return false, nil
	}
	for _, suffix := range []string{".socket", ".timer", ".path"} {
		if _, starter, err := im.Systemd.Describe(stem + suffix); err != nil || starter.Enabled() {
			return true, err
		}
	}
	var settings systemd.Settings
	for _, name := range slices.Concat([]string{unit.File}, unit.DropIns) {
		text, err := im.FS.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
		settings = append(settings, systemd.Parse(string(text))...)
	}
	return settings.Value("Service", "Type") == "oneshot" && !settings.IsTrue("Service", "RemainAfterExit"), nil
}
