package migrations

import bolt "go.etcd.io/bbolt"

func createFormat1(tx *bolt.Tx) error {
	for _, name := range []string{"meta", "events", "fold", "owned", "runs", "touched"} {
		if _, err := tx.CreateBucket([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}
