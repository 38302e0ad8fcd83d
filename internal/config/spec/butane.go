package spec

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// butane is a Butane config.
type butane struct {
	At      Position
	Variant string `yaml:"variant" spec:"required" enum:"fcos,flatcar"`
	Version string `yaml:"version" spec:"required"`

	ignitionConfig `yaml:",inline"`
}

// ignitionConfig is what Butane shares with Ignition. The doc tag of an unsupported field says what to do instead.
type ignitionConfig struct {
	Storage struct {
		Files       []butaneFile `yaml:"files"`
		Directories []butaneNode `yaml:"directories"`
		Links       []butaneLink `yaml:"links"`
		Trees       []butaneTree `yaml:"trees"`
		Disks       *tree.Node   `yaml:"disks" spec:"unsupported" doc:"nodectl does not partition disks"`
		RAID        *tree.Node   `yaml:"raid" spec:"unsupported" doc:"nodectl does not build arrays"`
		LUKS        *tree.Node   `yaml:"luks" spec:"unsupported" doc:"nodectl does not encrypt disks"`
		Filesystems *tree.Node   `yaml:"filesystems" spec:"unsupported" doc:"nodectl does not format disks; mounts in a nodectl document mounts those that exist"`
	} `yaml:"storage"`
	Systemd struct {
		Units    []butaneUnit `yaml:"units"`
		Quadlets *tree.Node   `yaml:"quadlets" spec:"unsupported" doc:"declare each under storage.files, in /etc/containers/systemd"`
	} `yaml:"systemd"`
	Passwd struct {
		Users  []butaneUser  `yaml:"users"`
		Groups []butaneGroup `yaml:"groups"`
	} `yaml:"passwd"`
	Ignition struct {
		Version string `yaml:"version"`
		Config  struct {
			Merge   []butaneResource `yaml:"merge"`
			Replace butaneResource   `yaml:"replace"`
		} `yaml:"config"`
		Timeouts *tree.Node `yaml:"timeouts" spec:"unsupported" doc:"nodectl has its own deadlines for downloads"`
		Security struct {
			TLS struct {
				CAs []butaneResource `yaml:"certificate_authorities"`
			} `yaml:"tls"`
		} `yaml:"security"`
		Proxy *tree.Node `yaml:"proxy" spec:"unsupported" doc:"set HTTPS_PROXY and NO_PROXY"`
	} `yaml:"ignition"`
	KernelArguments *tree.Node `yaml:"kernel_arguments" spec:"unsupported" doc:"nodectl does not configure the boot loader"`
	Grub            *tree.Node `yaml:"grub" spec:"unsupported" doc:"nodectl does not configure the boot loader"`
	BootDevice      *tree.Node `yaml:"boot_device" spec:"unsupported" doc:"nodectl does not partition disks"`
}

func (b *butane) Check() error {
	c := checklist{at: b.At}
	c.refuse(!strings.HasPrefix(b.Version, "1.") && b.Version != "", "version", "version: expected a Butane version 1.x, such as 1.6.0")
	return c.err()
}

type butaneOwners struct {
	User  butaneOwner `yaml:"user"`
	Group butaneOwner `yaml:"group"`
}

type butaneOwner struct {
	At   Position
	ID   *uint32 `yaml:"id"`
	Name string  `yaml:"name" spec:"line"`
}

func (o *butaneOwner) Check() error {
	c := checklist{at: o.At}
	c.refuse(o.ID != nil && o.Name != "", "name", "id and name are given together; keep one")
	return c.err()
}

func (o *butaneOwner) String() string {
	if o.ID != nil {
		return strconv.FormatUint(uint64(*o.ID), 10)
	}
	return o.Name
}

// butaneNode is a directory, and what a file shares with one.
type butaneNode struct {
	At           Position
	Path         string       `yaml:"path" spec:"required,path"`
	Mode         *integerMode `yaml:"mode"`
	Overwrite    bool         `yaml:"overwrite"`
	butaneOwners `yaml:",inline"`
}

type butaneFile struct {
	butaneNode `yaml:",inline"`
	Contents   butaneResource   `yaml:"contents"`
	Append     []butaneResource `yaml:"append"`
}

type butaneLink struct {
	At           Position
	Path         string     `yaml:"path" spec:"required,path"`
	Target       string     `yaml:"target" spec:"line"`
	Overwrite    bool       `yaml:"overwrite"`
	Hard         *tree.Node `yaml:"hard" spec:"unsupported" doc:"nodectl makes symbolic links only"`
	butaneOwners `yaml:",inline"`
}

type butaneUnit struct {
	butaneText `yaml:",inline"`
	Enabled    *bool        `yaml:"enabled"`
	Mask       *bool        `yaml:"mask"`
	DropIns    []butaneText `yaml:"dropins"`
}

// butaneText is a drop-in, and what a unit shares with one.
type butaneText struct {
	At            Position
	Name          string  `yaml:"name" spec:"required"`
	Contents      *string `yaml:"contents"`
	ContentsLocal string  `yaml:"contents_local" spec:"line"`
}

func isButane(n *tree.Node) bool {
	return n.Get("apiVersion") == nil && (n.Get("variant") != nil || n.Get("version") != nil && cmp.Or(n.Get("storage"), n.Get("systemd")) != nil)
}

// addIgnition declares what Ignition would leave on the node after its first boot.
func (d *decoder) addIgnition(s *Merged, config ignitionConfig) {
	config = d.withChildren(config, 0)
	d.addPasswd(s, config.Passwd.Users, config.Passwd.Groups)
	var files []File
	cas := d.butaneCAs(config.Ignition.Security.TLS.CAs)
	for _, given := range config.Storage.Directories {
		folder := d.butaneNode(given, "directory")
		if given.Overwrite {
			folder.Mode = cmp.Or(folder.Mode, new(Mode(0o755)))
		}
		files = append(files, folder)
	}
	for _, given := range config.Storage.Files {
		file := d.butaneNode(given.butaneNode, "")
		d.butaneContents(&file, given)
		if slices.ContainsFunc(file.Source, isWebURL) {
			file.CA = cas
		}
		files = append(files, file)
	}
	for _, given := range config.Storage.Links {
		link := d.butaneNode(butaneNode{At: given.At, Path: given.Path, Overwrite: given.Overwrite, butaneOwners: given.butaneOwners}, "symlink")
		link.Target = given.Target
		files = append(files, link)
	}
	for _, file := range d.addTrees(files, config.Storage.Trees) {
		if file.Type == "symlink" && file.Target == "" {
			d.fail(file.At, "links: target is missing")
		}
		d.addFile(s, file)
	}
	for _, unit := range config.Systemd.Units {
		d.addService(s, d.butaneService(unit))
	}
}

func (d *decoder) butaneNode(given butaneNode, kind string) File {
	return File{
		Entry: Entry{At: given.At}, Path: given.Path, Type: kind, Replace: given.Overwrite,
		Mode: d.foreignMode(given.At, "mode", given.Mode, nil), Owner: given.User.String(), Group: given.Group.String(),
	}
}

func (d *decoder) butaneService(unit butaneUnit) Service {
	service := Service{Entry: Entry{At: unit.At}, Name: unit.Name, Enabled: unit.Enabled, Masked: unit.Mask}
	if full, _ := FullUnitName(unit.Name); full != unit.Name {
		d.fail(unit.At.Of("name"), "name: expected a unit's name with its suffix, such as app.service")
	}
	if text := d.butaneText(unit.butaneText); text != nil {
		service.Unit = nonEmpty(*text)
	}
	service.Passive = service.Unit != nil
	// Butane cannot start a unit, but the boot that follows Ignition does.
	if unit.Enabled != nil && *unit.Enabled && (service.Unit == nil || startsAtBoot(*service.Unit)) {
		service.State = "running"
	}
	for _, dropIn := range unit.DropIns {
		if text := d.butaneText(dropIn); text != nil {
			d.addDropIn(&service, dropIn.At, dropIn.Name, *text)
		}
	}
	return service
}

// startsAtBoot reports whether a boot starts the unit, and not a shutdown or a device, for example.
func startsAtBoot(unit string) bool {
	for line := range strings.Lines(unit) {
		key, targets, _ := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); key != "WantedBy" && key != "RequiredBy" {
			continue
		}
		for target := range strings.FieldsSeq(targets) {
			if slices.Contains([]string{"default", "multi-user", "graphical", "basic", "sysinit", "sockets", "timers", "paths", "local-fs", "remote-fs", "swap"}, strings.TrimSuffix(target, ".target")) {
				return true
			}
		}
	}
	return false
}

func (d *decoder) butaneText(given butaneText) *string {
	if given.ContentsLocal == "" {
		return given.Contents
	}
	at := given.At.Of("contents_local")
	if given.Contents != nil {
		d.fail(at, "contents and contents_local are given together; keep one")
	}
	text, err := d.readLocal(at, given.ContentsLocal)
	if err != nil {
		d.fail(at, "contents_local: %w", err)
		return nil
	}
	return &text
}
