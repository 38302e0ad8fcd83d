package cert

import (
	"time"

	"nodectl/tasks"
)

var _ tasks.Renewable = (*Kind)(nil)

// Expiry returns when a state's certificate ends, or zero if it has none.
func (*Kind) Expiry(s tasks.State) time.Time {
	if own, ok := s.(*state); ok && own != nil {
		return own.NotAfter()
	}
	return time.Time{}
}
