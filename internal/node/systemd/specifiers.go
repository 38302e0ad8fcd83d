package systemd

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// specifiers holds what a % and a letter stand for in [Install], by that letter.
type specifiers map[byte]string

var specifierPattern = regexp.MustCompile(`%.`)

// expand replaces the specifiers that follow from a unit's name or from the machine. It leaves any other as it is.
func (machine specifiers) expand(text, unit string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	p := split(unit)
	ofUnit := specifiers{
		'%': "%", 'n': unit, 'N': strings.TrimSuffix(unit, p.suffix), 'p': p.prefix, 'i': p.instance,
		'j': p.prefix[strings.LastIndexByte(p.prefix, '-')+1:], 'u': "root", 'U': "0", 'g': "root", 'G': "0",
	}
	return specifierPattern.ReplaceAllStringFunc(text, func(specifier string) string {
		for _, values := range []specifiers{ofUnit, machine} {
			if value, known := values[specifier[1]]; known {
				return value
			}
		}
		return specifier
	})
}

// readSpecifiers leaves out what cannot be known, so that a name which needs it is refused.
func (m *Manager) readSpecifiers() specifiers {
	read := func(file string) string {
		text, _ := m.fs.ReadFile(file)
		return strings.TrimSpace(string(text))
	}
	machine := specifiers{'a': architecture()}
	if release := cmp.Or(read("/etc/os-release"), read("/usr/lib/os-release")); release != "" {
		for letter, key := range (specifiers{'o': "ID", 'w': "VERSION_ID", 'W': "VARIANT_ID", 'B': "BUILD_ID", 'M': "IMAGE_ID", 'A': "IMAGE_VERSION"}) {
			machine[letter] = variable(release, key)
		}
	}
	if id := read("/etc/machine-id"); id != "" && id != "uninitialized" {
		machine['m'] = id
	}
	// Under --root the rest would describe the machine that builds the image, and not the one that boots it.
	var kernel unix.Utsname
	if m.host.Offline || unix.Uname(&kernel) != nil {
		return machine
	}
	machine['H'], machine['v'] = unix.ByteSliceToString(kernel.Nodename[:]), unix.ByteSliceToString(kernel.Release[:])
	machine['l'], _, _ = strings.Cut(machine['H'], ".")
	machine['q'] = cmp.Or(variable(read("/etc/machine-info"), "PRETTY_HOSTNAME"), machine['l'])
	if id, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); err == nil {
		machine['b'] = strings.ReplaceAll(strings.TrimSpace(string(id)), "-", "")
	}
	return machine
}

// variable reads one value from a file in the format of os-release.
func variable(text, key string) string {
	return strings.Trim(Parse("[file]\n"+text).Value("file", key), `"'`)
}

// architecture returns systemd's name for this processor.
func architecture() string {
	names := map[string]string{"amd64": "x86-64", "386": "x86", "ppc64le": "ppc64-le", "loong64": "loongarch64"}
	return cmp.Or(names[runtime.GOARCH], runtime.GOARCH)
}
