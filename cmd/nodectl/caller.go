package main

import (
	"os"
	"os/user"
	"strconv"
	"strings"

	"nodectl/internal/control/ownunits"
)

// caller names who is behind this run: the person who used sudo, or one of nodectl's own units.
func caller() string {
	uid := os.Geteuid()
	// Only root's environment is trusted, since any other user could put any name there.
	for _, variable := range []string{"SUDO_USER", "DOAS_USER", ownunits.CallerVariable} {
		if name := os.Getenv(variable); name != "" && uid == 0 {
			return name
		}
	}
	if uid == 0 {
		return "root"
	}
	if known, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return known.Username
	}
	return "uid " + strconv.Itoa(uid)
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
