package module

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// kernel answers questions about modules from /sys and the indexes in /lib/modules.
type kernel struct {
	root             string
	builtIn, aliases func() (string, error)
	// blacklist has, for each blacklisted module, the file that says so.
	blacklist func() map[string]string
}

func newKernel(root string) *kernel {
	k := &kernel{root: root}
	k.builtIn, k.aliases = k.index("modules.builtin"), k.index("modules.alias")
	k.blacklist = sync.OnceValue(k.readBlacklist)
	return k
}

// index reads a file of the running release when it is first needed, with names as the kernel spells them.
func (k *kernel) index(name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		release, err := k.read("proc/sys/kernel/osrelease")
		if err != nil {
			return "", err
		}
		text, err := k.read("lib/modules", release, name)
		return strings.ReplaceAll(text, "-", "_") + "\n", err
	})
}

func (k *kernel) read(path ...string) (string, error) {
	data, err := os.ReadFile(filepath.Join(k.root, filepath.Join(path...)))
	return strings.TrimSpace(string(data)), err
}

// has reports whether a module is loaded or built in.
func (k *kernel) has(name string) (bool, error) {
	// A module that is built in has no initstate, and has a folder only if it has parameters.
	if _, err := os.Stat(filepath.Join(k.root, "sys/module", name)); err == nil {
		initState, err := k.read("sys/module", name, "initstate")
		if errors.Is(err, fs.ErrNotExist) {
			return true, nil
		}
		return initState == "live", err
	}
	builtIn, err := k.builtIn()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, fmt.Errorf("cannot tell whether it is built in: %w", err)
	}
	return strings.Contains(builtIn, "/"+name+".ko\n"), nil
}

// pinned says why a module must not be unloaded, or nothing. The kernel does not count a
// device or a network link as a use of their module: it destroys them with it.
func (k *kernel) pinned(name string) string {
	switch uses, err := k.read("sys/module", name, "refcnt"); {
	case err != nil:
		return "the kernel cannot unload it"
	case uses != "0":
		return "it is in use"
	}
	if drivers, _ := os.ReadDir(filepath.Join(k.root, "sys/module", name, "drivers")); len(drivers) > 0 {
		return "it is a device driver"
	}
	aliases, err := k.aliases()
	if err != nil {
		return "modules.alias cannot be read, so something may rely on it"
	}
	for line := range strings.Lines(aliases) {
		if strings.HasPrefix(line, "alias rtnl_link_") && strings.HasSuffix(line, " "+name+"\n") {
			return "network links would go with it"
		}
	}
	return ""
}
