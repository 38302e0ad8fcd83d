package mount

import (
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// restrictionBits are the flags that the kernel shows, in the words that ask for them.
var restrictionBits = map[string]uintptr{
	"ro": unix.MS_RDONLY, "nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC,
	"noatime": unix.MS_NOATIME, "nodiratime": unix.MS_NODIRATIME, "nosymfollow": unix.MS_NOSYMFOLLOW,
}

// lifts has the options that take a restriction away.
var lifts = map[string]string{
	"rw": "ro", "suid": "nosuid", "dev": "nodev", "exec": "noexec", "atime": "noatime", "diratime": "nodiratime", "symfollow": "nosymfollow",
}

// implied has the restrictions that mount(8) adds for an option.
var implied = map[string][]string{
	"user": {"nosuid", "nodev", "noexec"}, "users": {"nosuid", "nodev", "noexec"}, "owner": {"nosuid", "nodev"}, "group": {"nosuid", "nodev"},
}

func isRestriction(option string) bool { return restrictionBits[option] != 0 }

func isFlag(option string) bool { return isRestriction(option) || lifts[option] != "" }

// flagsAskedBy returns the flags among some options. Of two that contradict each other, the later one counts.
func flagsAskedBy(options []string) (flags []string) {
	for _, option := range options {
		for _, flag := range append(slices.Clone(implied[option]), option) {
			if isFlag(flag) {
				flags = slices.DeleteFunc(flags, func(earlier string) bool { return lifts[earlier] == flag || lifts[flag] == earlier })
				flags = append(flags, flag)
			}
		}
	}
	// Which of these wins depends on the version of mount(8).
	if slices.Contains(options, "strictatime") || slices.Contains(options, "relatime") {
		flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "noatime" })
	}
	return flags
}

// isForSystemd reports whether an option says only when to mount, so that changing it calls for no remount.
func isForSystemd(option string) bool {
	name := nameOf(option)
	return strings.HasPrefix(name, "x-") && !strings.HasPrefix(name, "x-mount.") ||
		slices.Contains([]string{"defaults", "auto", "noauto", "nofail", "_netdev", "comment", "bg", "fg", "retry"}, name)
}

// isNeverShown reports whether an option takes effect in a remount without a trace in the kernel's list of options.
func isNeverShown(option string) bool {
	return implied[option] != nil || slices.Contains([]string{
		"nouser", "async", "strictatime", "shared", "rshared", "slave", "rslave", "private", "rprivate", "unbindable", "runbindable",
	}, option)
}

// isForMountCommand reports whether an option tells mount(8) how to make the mount.
func isForMountCommand(option string) bool {
	return strings.HasPrefix(strings.ToLower(option), "x-") || slices.Contains([]string{"loop", "bind", "rbind"}, nameOf(option))
}

func nameOf(option string) string {
	name, _, _ := strings.Cut(option, "=")
	return name
}

// find returns the last option of a name, or nothing.
func find(options []string, name string) string {
	for _, option := range slices.Backward(options) {
		if nameOf(option) == name {
			return option
		}
	}
	return ""
}

// oneOption ends at a comma that is neither quoted nor escaped.
var oneOption = regexp.MustCompile(`(?:"[^"]*"|\\.|[^,])+`)

func splitOptions(list string) []string { return oneOption.FindAllString(list, -1) }

// changedOptions names the options that a remount must add, change or drop.
func changedOptions(old, wanted []string) (names []string) {
	for _, option := range slices.Concat(old, wanted) {
		name := nameOf(option)
		if !isForSystemd(option) && find(old, name) != find(wanted, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// missingOptions names the wanted options that the kernel does not show, for a mount whose earlier options are unknown.
func missingOptions(shown, wanted []string) (names []string) {
	for _, option := range wanted {
		visible := !isForSystemd(option) && !isForMountCommand(option) && !isFlag(option) && !isSelector(option)
		if visible && !sameOption(option, find(shown, nameOf(option))) {
			names = append(names, nameOf(option))
		}
	}
	return names
}

// unchangedOptions returns those of the named options that a remount left as they were, and not as wanted.
func unchangedOptions(names, wanted, before, after []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		asked, shown := find(wanted, name), find(after, name)
		switch {
		case lifts[name] != "" || isNeverShown(name) || name == "relatime" && asked == "" || shown != find(before, name):
			return true
		case asked == "":
			return shown == ""
		case shown == "" && strings.HasPrefix(name, "no"):
			// The kernel shows nodiscard by leaving discard out.
			return find(after, strings.TrimPrefix(name, "no")) == ""
		}
		return sameOption(asked, shown)
	})
}

// sameOption allows for the kernel's spelling of numbers: it shows size=1m as size=1024k, and mode=0755 as mode=755.
func sameOption(asked, shown string) bool {
	_, askedValue, _ := strings.Cut(asked, "=")
	_, shownValue, _ := strings.Cut(shown, "=")
	a, b := parseSize(askedValue), parseSize(shownValue)
	return asked == shown || a != nil && b != nil && a.Cmp(b) == 0
}

// parseSize reads a number with an optional unit, and returns nil for anything else.
func parseSize(text string) *big.Int {
	text = strings.ToLower(text)
	digits := strings.TrimRight(text, "kmgt")
	size, ok := new(big.Int).SetString(digits, 10)
	if unit := text[len(digits):]; ok && unit != "" {
		size.Lsh(size, uint(10*(strings.Index("kmgt", unit)+1)))
	}
	return size
}

var octalEscape = regexp.MustCompile(`\\[0-7]{3}`)

// unescape undoes the kernel's escapes, such as \040 for a space, and the quotes and backslashes of an option's value.
func unescape(value string) string {
	value = octalEscape.ReplaceAllStringFunc(value, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 8, 8)
		return string([]byte{byte(code)})
	})
	return strings.NewReplacer(`"`, "", `\`, "").Replace(value)
}

// syscallArguments sorts options into the flags and the data of mount(2).
func syscallArguments(options []string) (flags uintptr, data string) {
	for _, flag := range flagsAskedBy(options) {
		flags |= restrictionBits[flag]
	}
	var rest []string
	for _, option := range options {
		switch {
		case option == "relatime":
			flags |= unix.MS_RELATIME
		case option == "strictatime":
			flags |= unix.MS_STRICTATIME
		case !isFlag(option) && !isForSystemd(option) && !isForMountCommand(option) && !isNeverShown(option):
			rest = append(rest, option)
		}
	}
	return flags, strings.Join(rest, ",")
}
