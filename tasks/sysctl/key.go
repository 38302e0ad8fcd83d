package sysctl

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Key is a parameter's path below /proc/sys.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Key string

// ParseKey reads a key as sysctl.d(5) does: with slashes, or with dots and a slash
// for each dot in a name. An interface's name may also keep its dots.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
func ParseKey(text string) (Key, error) {
	if strings.ContainsAny(text, "*?[") {
		return "", errors.New("a pattern cannot be checked or put back; name each key, or write a file in /etc/sysctl.d")
	}
	parts := splitKey(text)
	odd := func(r rune) bool { return r == '=' || unicode.IsSpace(r) || unicode.IsControl(r) }
	bad := func(part string) bool { return strings.Trim(part, ".") == "" || strings.ContainsFunc(part, odd) }
	if len(parts) < 2 || slices.ContainsFunc(parts, bad) || !unicode.IsLetter(rune(text[0])) {
		return "", errors.New("it is not a key such as net.ipv4.ip_forward")
	}
	if name := parts[len(parts)-1]; name == "stable_secret" || name == "tcp_fastopen_key" {
		return "", errors.New("its value is a secret, and the journal records values; write a secret file in /etc/sysctl.d")
	}
	return Key(strings.Join(parts, "/")), nil
}

func splitKey(text string) []string {
	if i := strings.IndexAny(text, "./"); i >= 0 && text[i] == '/' {
		return strings.Split(text, "/")
	}
	parts := strings.Split(text, ".")
	if last := len(parts) - 1; perInterface(parts) {
		parts = append(parts[:3:3], strings.Join(parts[3:last], "."), parts[last])
	}
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, "/", ".")
	}
	return parts
}

// perInterface reports whether parts are like net, ipv4, conf, INTERFACE, NAME.
func perInterface(parts []string) bool {
	return len(parts) >= 5 && parts[0] == "net" && (parts[2] == "conf" || parts[2] == "neigh")
}

// String is the key as sysctl(8) prints it and sysctl.d(5) reads it.
func (k Key) String() string { return strings.NewReplacer("/", ".", ".", "/").Replace(string(k)) }

// Sweeping reports whether writing k makes the kernel change keys of interfaces too, so that k must come first.
func (k Key) Sweeping() bool {
	switch k {
	case "net/ipv4/ip_forward", "net/ipv4/conf/all/forwarding", "net/ipv6/conf/all/forwarding", "net/ipv6/conf/all/disable_ipv6":
		return true
	}
	return false
}

// template returns, for a key of one interface, the key that new interfaces copy.
func (k Key) template() (Key, bool) {
	parts := strings.Split(string(k), "/")
	if !perInterface(parts) {
		return "", false
	}
	return Key(path.Join(path.Join(parts[:3]...), "default", parts[4])), true
}

// rival returns the key that says the same in another unit. Writing either sets the other to 0.
func (k Key) rival() (Key, bool) {
	for _, pair := range [][2]Key{
		{"vm/dirty_bytes", "vm/dirty_ratio"},
		{"vm/dirty_background_bytes", "vm/dirty_background_ratio"},
		{"vm/overcommit_kbytes", "vm/overcommit_ratio"},
	} {
		if i := slices.Index(pair[:], k); i >= 0 {
			return pair[1-i], true
		}
	}
	return "", false
}

// lockedAt reports whether the kernel holds k at a value until the next boot.
func (k Key) lockedAt(value string) bool {
	switch k {
	case "kernel/modules_disabled", "kernel/kexec_load_disabled", "kernel/unprivileged_bpf_disabled":
		return value == "1"
	case "kernel/yama/ptrace_scope":
		return value == "3"
	}
	return false
}
