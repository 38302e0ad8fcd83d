package spec

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Mode is permission bits as chmod takes them, setuid, setgid and sticky included.
type Mode uint32

func (m *Mode) FromText(text string) error {
	digits := strings.TrimPrefix(text, "0o")
	bits, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 && bits != 0 {
		return errors.New("expected three or four octal digits (0 to 7), such as 0644")
	}
	*m = Mode(bits)
	return nil
}

func (m *Mode) ToText() string { return fmt.Sprintf("%04o", uint32(*m)) }

// Duration also reads days, as in 455d.
type Duration time.Duration

const day = 24 * time.Hour

// ParseDuration reads a duration as a spec writes it.
func ParseDuration(text string) (time.Duration, error) {
	var d Duration
	err := d.FromText(text)
	return time.Duration(d), err
}

func (d *Duration) FromText(text string) error {
	invalid := errors.New("expected a duration with its unit, such as 90s, 15m, 2h or 455d")
	var total time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return invalid
		}
		total, text = hours*24, rest
		if rest == "" {
			text = "0"
		}
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || total+rest < 0 {
		return invalid
	}
	*d = Duration(total + rest)
	return nil
}

func (d *Duration) ToText() string {
	span := time.Duration(*d)
	switch {
	case span == 0 || span%time.Minute != 0:
		return span.String()
	case span%day == 0:
		return fmt.Sprintf("%dd", span/day)
	case span%time.Hour == 0:
		return fmt.Sprintf("%dh", span/time.Hour)
	}
	return fmt.Sprintf("%dm", span/time.Minute)
}

// Command is an argument list.
type Command []string

// CleanPath drops doubled and final slashes. It refuses .., whose meaning depends on symlinks.
func CleanPath(name string) (string, error) {
	if !path.IsAbs(name) {
		return "", errors.New("must be an absolute path, one that starts with /")
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." {
			return "", errors.New("must not hold ..; write the path out")
		}
		if len(part) > 255 {
			return "", errors.New("holds a name of more than 255 bytes, which is Linux's limit")
		}
	}
	if len(name) > 4095 {
		return "", errors.New("is longer than 4095 bytes, which is Linux's limit")
	}
	return path.Clean(name), nil
}

// isURL tells a URL from a path.
func isURL(location string) bool {
	scheme, _, found := strings.Cut(location, "://")
	return found && !strings.Contains(scheme, "/")
}

// resolve makes a path or URL absolute.
func resolve(base, location string) (string, error) {
	if isURL(location) {
		parsed, err := url.Parse(location)
		switch {
		case err != nil || parsed.Host == "" && parsed.Scheme != "file":
			return "", errors.New("is not a valid URL")
		case parsed.Scheme == "file" && (parsed.Host != "" && parsed.Host != "localhost" || parsed.Path == ""):
			return "", errors.New("a file URL takes three slashes, as in file:///srv/app")
		case parsed.Scheme == "file":
			return path.Clean(parsed.Path), nil
		}
		return location, nil
	}
	switch {
	case path.IsAbs(location):
		return path.Clean(location), nil
	case isURL(base):
		parsed, err := url.Parse(base)
		if err != nil || !isFetchable(base) {
			break
		}
		parsed.Path, parsed.RawPath, parsed.RawQuery = path.Join("/", parsed.Path, location), "", ""
		return parsed.String(), nil
	case base != "":
		return path.Join(base, location), nil
	}
	return "", errors.New("is relative, but this spec comes from no folder; give an absolute path or a URL")
}

func isFetchable(location string) bool {
	scheme, _, _ := strings.Cut(location, "://")
	return !isURL(location) || scheme == "https" || scheme == "http" || scheme == "s3"
}

// madeOf says whether text is not empty and has only ASCII letters, digits and the given marks.
func madeOf(text, marks string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	})
}

func hasUnitSuffix(name string) bool {
	return slices.Contains([]string{".service", ".socket", ".target", ".device", ".mount", ".automount", ".swap", ".timer", ".path", ".slice", ".scope"}, path.Ext(name))
}

// FullUnitName checks a name by the rules of systemd.unit(5), and adds .service where it has no suffix.
func FullUnitName(name string) (string, error) {
	if !hasUnitSuffix(name) {
		name += ".service"
	}
	if !madeOf(name, `:-_.\@`) || name[0] == '@' || name == path.Ext(name) || len(name) > 255 {
		return "", errors.New(`is not a unit name, which has up to 255 ASCII letters, digits and :-_.\@; write several units as [a, b], and see systemd-escape for other characters`)
	}
	return name, nil
}
