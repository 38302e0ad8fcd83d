// Package systemd holds the units that the packages ship and `nodectl install` writes.
package systemd

import "embed"

// Units are the unit files.
//
//go:embed *.service *.timer
var Units embed.FS
