package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"nodectl/internal/config/spec"
)

// duration is a flag that also reads days.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	text := time.Duration(*d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func (d *duration) Set(text string) error {
	parsed, err := spec.ParseDuration(text)
	if err != nil {
		return errors.New("write it like 90s, 15m, 2h or 7d")
	}
	*d = duration(parsed)
	return nil
}

// moment is a flag that takes a date, a time, or how long ago.
type moment struct {
	at  *time.Time
	now func() time.Time
	// wholeDay makes a bare date mean its end.
	wholeDay bool
}

func (m moment) Type() string   { return "when" }
func (m moment) String() string { return "" }

func (m moment) Set(text string) error {
	var ago duration
	if ago.Set(text) == nil {
		*m.at = m.now().Add(-time.Duration(ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m.at = at
			if m.wholeDay && layout == time.DateOnly {
				*m.at = at.AddDate(0, 0, 1).Add(-1)
			}
			return nil
		}
	}
	return errors.New("write a date like 2026-01-05, a time like '2026-01-05 10:00', or how long ago, like 2h or 7d")
}

func runNumber(text string) (int, error) {
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a run's number; `nodectl history` lists them", text)
	}
	return int(number), nil
}
