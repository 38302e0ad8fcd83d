package accounts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Defaults are the node's rules for new accounts.
type Defaults struct {
	// text is /etc/login.defs and /etc/default/useradd, whose keys do not overlap.
	text string
}

// Defaults reads the rules. Where a file is missing, those of useradd itself apply.
func (db *Database) Defaults() Defaults {
	definitions, _ := db.fs.ReadFile("/etc/login.defs")
	useradd, _ := db.fs.ReadFile("/etc/default/useradd")
	return Defaults{text: string(definitions) + "\n" + strings.ReplaceAll(string(useradd), "=", " ")}
}

// Text returns a setting, or otherwise if it is not given.
func (d Defaults) Text(key, otherwise string) string {
	var value string
	for line := range strings.Lines(d.text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == key {
			value = strings.Trim(words[1], `"`)
		}
	}
	return cmp.Or(value, otherwise)
}

func (d Defaults) number(key string, otherwise uint32) uint32 {
	if number, err := strconv.ParseUint(d.Text(key, ""), 0, 32); err == nil {
		return uint32(number)
	}
	return otherwise
}

// HomeMode is the mode of a new home folder.
func (d Defaults) HomeMode() uint32 { return d.number("HOME_MODE", 0o777&^d.number("UMASK", 0o022)) }

// FreeID chooses an ID for Passwd or Group as useradd does: below the lowest for a system account, and above the
// highest for others. So the number of a deleted account, which may still own files, is the last to be used again.
func (db *Database) FreeID(ctx context.Context, t *Table, system bool, reserved []uint32) (uint32, error) {
	key, defaults := "UID", db.Defaults()
	if t == &db.Group {
		key = "GID"
	}
	first, last := defaults.number(key+"_MIN", 1000), defaults.number(key+"_MAX", 60000)
	if system {
		first, last = defaults.number("SYS_"+key+"_MIN", 101), defaults.number("SYS_"+key+"_MAX", first-1)
	}
	count := last - first + 1
	// Each ID has a distance from the end of the range where the search begins.
	idAt := func(distance uint32) uint32 {
		if system {
			return last - distance%count
		}
		return first + distance%count
	}
	var start uint32
	for _, row := range t.rows {
		switch id := row.Number(ID); {
		case id < first || id > last:
		case system:
			start = max(start, last-id+1)
		default:
			start = max(start, id-first+1)
		}
	}
	for n := uint32(0); n < count && first <= last; n++ {
		id := idAt(start + n)
		if slices.Contains(reserved, id) {
			continue
		}
		if row, err := db.Lookup(ctx, t, fmt.Sprint(id)); row == nil {
			return id, err
		}
	}
	return 0, fmt.Errorf("no %s from %d to %d is free; give one", key, first, last)
}
