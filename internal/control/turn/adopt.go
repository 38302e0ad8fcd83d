package turn

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"nodectl/internal/storage/durable"
	"nodectl/state"
)

// oldClaimName is the file in which versions that wrote journal format 1 kept a turn. It holds a claim.
const oldClaimName = "turn.json"

// Adopt moves a turn that such a version left into the journal.
func (k *Keeper) Adopt(now time.Time, actor state.Actor) error {
	path := filepath.Join(k.Journal.Dir(), oldClaimName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read this node's last turn: %w", err)
	}
	c, _, damage := decodeClaim(data)
	if damage == nil && !k.hasClaim(c.Ticket.ID) {
		if err := k.Journal.AddClaim(now, actor, state.Claim{Guard: guardName, Data: data}); err != nil {
			return err
		}
	}
	// If a power cut brought the file back, the spec could be marked as failed again after `fleet retry`.
	return errors.Join(damage, os.Remove(path), durable.Sync(k.Journal.Dir()))
}

func (k *Keeper) hasClaim(ticketID string) bool {
	return slices.ContainsFunc(k.Journal.Now().Claims, func(stored state.Claim) bool {
		c, _, err := decodeClaim(stored.Data)
		return err == nil && c.Ticket.ID == ticketID
	})
}
