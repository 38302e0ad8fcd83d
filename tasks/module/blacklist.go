package module

import (
	"os"
	"path/filepath"
	"strings"
)

// blacklistedIn names the file that keeps a module from loading at boot, or nothing.
// modprobe loads a blacklisted module when it is named, but systemd-modules-load does not.
func (k *kernel) blacklistedIn(name string) string {
	file := k.blacklist()[name]
	if file == "" {
		return ""
	}
	// A blacklist does not affect a module that is built in.
	if builtIn, _ := k.builtIn(); strings.Contains(builtIn, "/"+name+".ko\n") {
		return ""
	}
	return file
}

// readBlacklist follows modprobe.d(5), and like modprobe passes over what it cannot read.
func (k *kernel) readBlacklist() map[string]string {
	blacklist := map[string]string{}
	add := func(name, file string) { blacklist[strings.ReplaceAll(name, "-", "_")] = file }

	// A file hides those of the same name in the later folders.
	seen := map[string]bool{}
	for _, folder := range []string{"/etc/modprobe.d", "/run/modprobe.d", "/usr/local/lib/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d"} {
		entries, _ := os.ReadDir(filepath.Join(k.root, folder))
		for _, entry := range entries {
			if seen[entry.Name()] || !strings.HasSuffix(entry.Name(), ".conf") {
				continue
			}
			seen[entry.Name()] = true
			text, _ := k.read(folder, entry.Name())
			for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
				if words := strings.Fields(line); len(words) > 1 && words[0] == "blacklist" {
					add(words[1], folder+"/"+entry.Name())
				}
			}
		}
	}

	commandLine, _ := k.read("proc/cmdline")
	for word := range strings.FieldsSeq(commandLine) {
		if names, found := strings.CutPrefix(word, "modprobe.blacklist="); found {
			for name := range strings.SplitSeq(names, ",") {
				add(name, "the kernel's command line")
			}
		}
	}
	return blacklist
}
