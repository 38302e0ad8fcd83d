package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhenAWindowIsOpen(t *testing.T) {
	saturday := []time.Weekday{time.Saturday}
	berlin := Window{Days: saturday, From: 2 * 60, To: 5 * 60, TimeZone: "Europe/Berlin"}
	overnight := Window{Days: saturday, From: 22 * 60, To: 60}
	// On 29 March 2026, Berlin's clocks go from 02:00 to 03:00.
	skipped := Window{Days: []time.Weekday{time.Sunday}, From: 2 * 60, To: 3 * 60, TimeZone: "Europe/Berlin"}
	for _, row := range []struct {
		windows    []Window
		now, opens string
	}{
		{nil, "2026-01-07T12:00:00Z", ""},
		{[]Window{berlin}, "2026-01-10T00:59:00Z", "Sat 2026-01-10 02:00 CET"},
		{[]Window{berlin}, "2026-01-10T01:00:00Z", ""},
		{[]Window{berlin}, "2026-01-10T04:00:00Z", "Sat 2026-01-17 02:00 CET"},
		{[]Window{berlin}, "2026-07-11T00:00:00Z", ""},
		{[]Window{overnight}, "2026-01-11T00:30:00Z", ""},
		{[]Window{overnight}, "2026-01-10T00:30:00Z", "Sat 2026-01-10 22:00 UTC"},
		{[]Window{berlin, overnight}, "2026-01-10T12:00:00Z", "Sat 2026-01-10 22:00 UTC"},
		{[]Window{{Days: saturday}}, "2026-01-10T23:59:00Z", ""},
		{[]Window{{From: 23 * 60, To: 24 * 60}}, "2026-01-07T00:00:00Z", "Wed 2026-01-07 23:00 UTC"},
		{[]Window{skipped}, "2026-03-28T12:00:00Z", "Sun 2026-04-05 02:00 CEST"},
	} {
		now, err := time.Parse(time.RFC3339, row.now)
		require.NoError(t, err)
		refusal := Rules{Windows: row.windows}.outsideWindows(now)
		if row.opens == "" {
			assert.Nil(t, refusal, row)
		} else if assert.NotNil(t, refusal, row) {
			assert.Contains(t, refusal.Why, "until "+row.opens, row)
		}
	}
}
