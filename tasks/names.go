package tasks

import (
	"nodectl/internal/node/host"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/effect"
)

// These are the public names of the types that the contract, the planner, the
// executor and the journal take from internal packages.
type (
	// Digest names a piece of content by its SHA-256. States and Desireds hold
	// digests, and never the bytes.
	Digest = content.Digest

	// Store keeps content by its digest. A kind calls Add or Offer for the content
	// that its states name, and Read or Open to get it back. The executor stores
	// that content durably before it records the state. Its other methods are for
	// the journal, and are not part of the public API.
	Store = content.Store

	// Source tells Store.Offer where content can be read from, if it comes to be needed.
	Source = content.Source

	// Host describes the node that a kind manages: its Root folder, whether it is
	// Offline, its Content store, a Log and a clock. Package builtin makes one for a
	// program, and package tasktest makes one for a test.
	Host = host.Host
)

// These name the types of the undo log, for a Restorer and the journal.
//
// Deprecated: They are internal to nodectl.
type (
	// Effect is one write to one place.
	Effect = effect.Effect
	// EffectWriter describes the step that an effect belongs to.
	EffectWriter = effect.Writer
	// Place is a real location on the node.
	Place = effect.Place
	// PlaceTarget is a place, and what it is brought back to.
	PlaceTarget = effect.Target
)

// Sum returns the digest of data.
func Sum(data []byte) Digest { return content.Sum(data) }
