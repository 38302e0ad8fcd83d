package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// releaseKeys are the keys of os-release(5) that the facts stand for.
var releaseKeys = map[string]string{"node.os": "ID", "node.osLike": "ID_LIKE", "node.osVersion": "VERSION_ID", "node.osCodename": "VERSION_CODENAME"}

// Offline returns a fact about a folder that is managed as if it were /. Only its os-release is known.
func Offline(root, name string) (string, error) {
	if releaseKeys[name] == "" {
		return "", fmt.Errorf("under --root, %s is not this machine's: give --set %[1]s=VALUE", name)
	}
	return fromRelease(root, name)
}

// fromRelease returns empty text for a key that the distribution leaves out.
func fromRelease(root, name string) (string, error) {
	data, err := readUnder(root, "/etc/os-release")
	if errors.Is(err, fs.ErrNotExist) {
		data, err = readUnder(root, "/usr/lib/os-release")
	}
	if err != nil {
		return "", fmt.Errorf("cannot find %s in os-release; give it with --set %[1]s=VALUE: %w", name, err)
	}
	var value string
	for line := range strings.Lines(string(data)) {
		if written, found := strings.CutPrefix(strings.TrimSpace(line), releaseKeys[name]+"="); found {
			value = strings.Trim(written, `"'`)
		}
	}
	return value, nil
}

func readUnder(root, path string) ([]byte, error) {
	path, err := securejoin.SecureJoin(root, path)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

func kernelRelease() (string, error) {
	var system unix.Utsname
	err := unix.Uname(&system)
	return unix.ByteSliceToString(system.Release[:]), err
}

func memoryMiB() (string, error) {
	var system unix.Sysinfo_t
	err := unix.Sysinfo(&system)
	return strconv.FormatUint(system.Totalram*uint64(system.Unit)>>20, 10), err
}

// onlineCPUs ignores this process's affinity, which may differ between the timer and a shell.
func onlineCPUs() (string, error) {
	data, err := os.ReadFile("/proc/stat")
	if err != nil {
		return "", fmt.Errorf("cannot find node.cpus: %w", err)
	}
	// The first line has the sum, and each online CPU has one more.
	return strconv.Itoa(strings.Count(string(data), "\ncpu")), nil
}
