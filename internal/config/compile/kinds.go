package compile

import (
	"context"
	"sync"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/remote/fetch"
	"nodectl/tasks"
	"nodectl/tasks/account"
	"nodectl/tasks/addon"
	"nodectl/tasks/cert"
	"nodectl/tasks/check"
	"nodectl/tasks/command"
	"nodectl/tasks/edit"
	"nodectl/tasks/file"
	"nodectl/tasks/image"
	"nodectl/tasks/module"
	"nodectl/tasks/mount"
	"nodectl/tasks/packages"
	"nodectl/tasks/pathset"
	"nodectl/tasks/service"
	"nodectl/tasks/swap"
	"nodectl/tasks/sysctl"
)

// Clients are what the kinds share during one command.
type Clients struct {
	Host    *host.Host
	FS      *rootfs.FS
	Fetch   *fetch.Fetcher
	Systemd *systemd.Manager
}

// registration is all that nodectl knows about one kind of task.
type registration struct {
	// Kind holds the section of a spec that declares the tasks, and the rule for their IDs.
	spec.Kind
	// compile turns the section's entries into tasks. It is nil if another kind's compiler does that.
	compile func(*compiler, context.Context)
	// driver makes the tasks.Kind that observes and changes the node.
	driver func(Clients) tasks.Kind
}

// registrations lists every kind. They are compiled in this order, so a
// compiler can link its tasks to those of the kinds above it.
var registrations = []registration{
	{
		Kind:    spec.Kind{Name: "file", Section: spec.Field("files"), CleanName: spec.CleanPath, ExampleID: "file:/etc/hosts"},
		compile: (*compiler).files,
		driver:  func(c Clients) tasks.Kind { return file.New(c.Host, c.FS) },
	},
	{
		Kind:    spec.Kind{Name: "mount", Section: spec.Field("mounts"), CleanName: spec.CleanPath, ExampleID: "mount:/data"},
		compile: (*compiler).mounts,
		driver:  func(c Clients) tasks.Kind { return mount.New(c.Host, c.FS, c.Systemd) },
	},
	{
		Kind:    spec.Kind{Name: "cert", Section: spec.Field("certificates"), ExampleID: "cert:ca"},
		compile: (*compiler).certificates,
		driver:  func(c Clients) tasks.Kind { return cert.New(c.Host, c.FS, c.Fetch) },
	},
	{
		Kind:    spec.Kind{Name: "service", Section: spec.Field("services"), CleanName: spec.FullUnitName, ExampleID: "service:app"},
		compile: (*compiler).services,
		driver:  func(c Clients) tasks.Kind { return service.New(c.Host, c.FS, c.Systemd) },
	},
	{
		Kind:   spec.Kind{Name: "glob", CleanName: spec.CleanPath},
		driver: func(c Clients) tasks.Kind { return pathset.NewGlobs(c.FS) },
	},
	{
		Kind:   spec.Kind{Name: "purge", CleanName: spec.CleanPath},
		driver: func(c Clients) tasks.Kind { return pathset.NewPurges(c.FS) },
	},
	{
		Kind:    spec.Kind{Name: "package", Section: spec.Field("packages"), ExampleID: "package:NAME"},
		compile: (*compiler).packages,
		driver:  func(c Clients) tasks.Kind { return packages.New(c.Host, c.Systemd) },
	},
	{
		Kind:    spec.Kind{Name: "group", Section: spec.Field("groups"), ExampleID: "group:NAME"},
		compile: (*compiler).accounts,
		driver:  func(c Clients) tasks.Kind { return account.NewGroups(c.Host, c.FS) },
	},
	{
		Kind:   spec.Kind{Name: "user", Section: spec.Field("users"), ExampleID: "user:NAME"},
		driver: func(c Clients) tasks.Kind { return account.NewUsers(c.Host, c.FS) },
	},
	{
		Kind:    spec.Kind{Name: "edit", Section: spec.Field("edits"), ExampleID: "edit:NAME"},
		compile: (*compiler).edits,
		driver:  func(c Clients) tasks.Kind { return edit.New(c.Host, c.FS) },
	},
	{
		Kind:    spec.Kind{Name: "command", Section: commandSection, ExampleID: "command:NAME"},
		compile: (*compiler).commands,
		driver:  func(c Clients) tasks.Kind { return command.New(c.Host, c.FS) },
	},
	{
		Kind:    spec.Kind{Name: "image", Section: spec.Field("images"), ExampleID: "image:REF"},
		compile: (*compiler).images,
		driver:  func(c Clients) tasks.Kind { return image.New(c.Host) },
	},
	{
		Kind:    spec.Kind{Name: "module", Section: spec.Field("kernelModules"), ExampleID: "module:NAME"},
		compile: func(c *compiler, _ context.Context) { c.precedeUnits(c.modules()) },
		driver:  func(c Clients) tasks.Kind { return module.New(c.Host) },
	},
	{
		Kind:    spec.Kind{Name: "sysctl", Section: spec.Field("sysctls"), ExampleID: "sysctl:KEY"},
		compile: func(c *compiler, _ context.Context) { c.precedeUnits(c.sysctls(c.idsOfKind("module"))) },
		driver:  func(c Clients) tasks.Kind { return sysctl.New(c.Host) },
	},
	{
		Kind:    spec.Kind{Name: "swap", Section: spec.Field("swap"), ExampleID: "swap"},
		compile: func(c *compiler, _ context.Context) { c.precedeUnits(c.swap()) },
		driver:  func(c Clients) tasks.Kind { return swap.New(c.Host) },
	},
	{
		Kind:    spec.Kind{Name: "check", Section: spec.Field("checks")},
		compile: (*compiler).checks,
		driver:  func(Clients) tasks.Kind { return check.New() },
	},
	{
		Kind:    spec.Kind{Name: "addon", Section: spec.Field("addons")},
		compile: (*compiler).addons,
		driver:  func(c Clients) tasks.Kind { return addon.New(c.Host) },
	},
}

// Format returns the reader of specs that have the sections of all kinds.
func Format() *spec.Format { return format() }

var format = sync.OnceValue(func() *spec.Format {
	kinds := make([]spec.Kind, len(registrations))
	for i, r := range registrations {
		kinds[i] = r.Kind
	}
	return spec.NewFormat(kinds)
})

// Kinds makes the driver of every kind.
func (c Clients) Kinds() tasks.Kinds {
	kinds := make(tasks.Kinds, len(registrations))
	for i, r := range registrations {
		kinds[i] = r.driver(c)
	}
	return kinds
}
