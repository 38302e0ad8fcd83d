package migrations

import bolt "go.etcd.io/bbolt"

// upgradeToFormat2 changes no data. Format 2 adds parts to events, such as the undo log, and each
// event says which format it has. Only the number must move, so that an older nodectl stops
// here and does not fold events that it cannot understand.
func upgradeToFormat2(*bolt.Tx) error { return nil }
