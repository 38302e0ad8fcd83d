package service

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"nodectl/internal/node/systemd"
)

// This file is the part of Diff that handles `masked` and `enabled`.

func (d *Desired) diffMask(s *step) error {
	switch {
	case d.Masked == nil:
		if s.to.Mask != "" && (d.Own || d.needsUnit()) {
			return fmt.Errorf("it is masked by %s; set `masked: false` to unmask it", s.to.Mask)
		}
		return nil
	case *d.Masked:
		return s.mask()
	}
	return d.unmask(s)
}

func (s *step) mask() error {
	unit := s.now.seen.unit
	own := path.Join(systemd.ConfigDir, unit.Name)
	ownFileLeaves := slices.ContainsFunc(declared(s.Previous).Drafts, func(draft systemd.Draft) bool { return draft.Path == own })
	s.to.setMasks(s.now.masks())
	switch {
	// A mask under /run is gone after a reboot.
	case slices.ContainsFunc(s.now.masks(), func(mask string) bool { return !strings.HasPrefix(mask, "/run/") }):
		return nil
	case (unit.File == own || unit.LinkedAt == own) && !ownFileLeaves:
		return fmt.Errorf("cannot mask it: its unit file is at %s, where the mask would go", own)
	case unit.BrokenLink == own:
		return fmt.Errorf("cannot mask it: %s, where the mask would go, is a link that leads nowhere; remove it", own)
	case unit.Mask == "" && systemd.Overrides(unit.File, own):
		return fmt.Errorf("cannot mask it: systemd prefers %s to any mask", unit.File)
	}
	s.to.setMasks(append(s.now.masks(), own))
	return nil
}

func (d *Desired) unmask(s *step) error {
	for _, mask := range s.now.masks() {
		dir, name := path.Dir(mask), path.Base(mask)
		switch {
		case dir != systemd.ConfigDir && dir != systemd.RuntimeDir || mask == s.now.File:
			return fmt.Errorf("cannot unmask it: %s is not a mask that `systemctl mask` made, and may come from a package or the kernel's command line", mask)
		case name == systemd.TemplateOf(s.now.seen.unit.Name) && !d.TemplateUnmasked:
			return fmt.Errorf("cannot unmask it: %s masks all instances; set `masked: false` on %s", mask, name)
		}
	}
	s.to.setMasks(nil)
	return nil
}

func (d *Desired) diffLinks(s *step) error {
	// The links that an earlier [Install] section asked for go. Those that an administrator added stay.
	former := s.now.seen.unit
	former.Install = nil
	for _, draft := range declared(s.Previous).Drafts {
		former.Install = append(former.Install, draft.Install...)
	}
	// A setting that was invalid made no link.
	formerLinks, _ := former.Wanted()
	s.to.Links = s.to.Links.Without(formerLinks.Without(s.now.seen.enablement.Wanted))
	switch {
	case d.Enabled == nil:
		return nil
	case *d.Enabled:
		return d.enable(s)
	}
	s.disable()
	return nil
}

func (d *Desired) enable(s *step) error {
	unit, links := s.now.seen.unit, s.now.seen.enablement
	switch {
	case unit.Generated() && s.now.seen.wantedElsewhere != "":
		// Its generator has enabled it.
	case unit.Generated():
		return errors.New("cannot enable it: it is generated or transient; remove `enabled`, and ask for that in the file that it is made from")
	case links.Problem != nil && !s.Rollback:
		return fmt.Errorf("cannot enable it: %w", links.Problem)
	case len(links.Wanted) > 0:
		s.to.Links = s.to.Links.Enabling(links.Wanted)
		if enables := len(links.Wanted.Without(s.now.Links)) > 0; enables || !links.Enabled() || d.alsoChanged(s) {
			s.to.Links = s.to.Links.Enabling(links.AlsoWanted)
		}
	case d.Own:
	case systemd.IsTemplate(unit.Name) && len(unit.Install) > 0:
		s.warnOnce("there is nothing to enable: it is a template with no DefaultInstance, so enable an instance of it")
	default:
		s.warnOnce("there is nothing to enable: its [Install] section asks for nothing")
	}
	return nil
}

func (s *step) disable() {
	links, elsewhere := s.now.seen.enablement, s.now.seen.wantedElsewhere
	masks := s.to.Links.Masks()
	if len(links.Present)+len(links.Instances) > 0 {
		s.to.Links = nil
	}
	if elsewhere == "" {
		return
	}
	// A link to /dev/null may be what cancels the other link, so it stays.
	if s.to.Links = s.to.Links.With(masks...); len(masks) == 0 && s.to.Mask == "" {
		s.warnOnce("disabling does not remove " + elsewhere + ", which still pulls it in; set `masked: true` to keep it from starting")
	}
}

// alsoChanged reports whether Also was edited. If not, its units are enabled along with this one, and are then left alone.
func (d *Desired) alsoChanged(s *step) bool {
	also := func(d *Desired) (units []string) {
		for _, draft := range d.Drafts {
			units = append(units, draft.Install.Units(s.ID.Name(), "Install", "Also")...)
		}
		return units
	}
	return !slices.Equal(also(d), also(declared(s.Previous)))
}

// diffPreset keeps an image's first boot from reversing `enabled`. A preset is only
// added under --root, when `enabled` is set or changed. One that exists is always kept true.
func (d *Desired) diffPreset(s *step) {
	previous, last := declared(s.Previous).Enabled, stateOf(s.Past.Last())
	if d.Enabled == nil {
		if previous != nil && !s.Rollback {
			s.to.Preset = systemd.NoPreset
		}
		return
	}
	changed := !s.Rollback && (previous == nil || *previous != *d.Enabled)
	hadOne := last != nil && last.Preset != systemd.NoPreset && !s.Rollback
	// A unit that is missing now may be installed later in the build.
	matters := len(s.now.seen.enablement.Wanted) > 0 || !*d.Enabled && (!s.to.Exists || len(s.now.seen.unit.Install) > 0)
	if s.to.Preset == systemd.NoPreset && (!s.Offline || !matters || !changed && !hadOne) {
		return
	}
	if s.to.Preset == systemd.NoPreset && d.Keep && s.now.Exists && sameLinks(s.now.Links, s.to.Links) {
		s.change.Warnings = append(s.change.Warnings, "it is taken as it is, so an image's first boot follows the presets; drop `onRemove: keep` to add one")
		return
	}
	if s.to.Preset = systemd.PresetDisable; *d.Enabled {
		s.to.Preset = systemd.PresetEnable
	}
}
