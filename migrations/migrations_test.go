package migrations

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

func open(t *testing.T, path string) *bolt.DB {
	db, err := bolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func formatOne(t *testing.T) *bolt.DB {
	db := open(t, filepath.Join(t.TempDir(), "journal.db"))
	require.NoError(t, run(db, steps[:1], 0))
	return db
}

func adding(bucket string, err error) step {
	return func(tx *bolt.Tx) error {
		_, created := tx.CreateBucket([]byte(bucket))
		return errors.Join(created, err)
	}
}

// inspect returns a database's format, and which of some buckets it has.
func inspect(t *testing.T, db *bolt.DB, buckets ...string) (found int, has []string) {
	require.NoError(t, db.View(func(tx *bolt.Tx) (err error) {
		for _, name := range buckets {
			if tx.Bucket([]byte(name)) != nil {
				has = append(has, name)
			}
		}
		found, err = format(tx, 99)
		return err
	}))
	return found, has
}

func TestStepsRunInOrderAfterABackup(t *testing.T) {
	db := formatOne(t)
	third := func(tx *bolt.Tx) error { return errors.Join(tx.DeleteBucket([]byte("two")), adding("three", nil)(tx)) }

	require.NoError(t, upgrade(db, []step{steps[0], adding("two", nil), third}))

	found, has := inspect(t, db, "events", "two", "three")
	assert.Equal(t, 3, found)
	assert.Equal(t, []string{"events", "three"}, has)
	info, err := os.Stat(db.Path() + ".format-1")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	found, has = inspect(t, open(t, db.Path()+".format-1"), "events", "two", "three")
	assert.Equal(t, 1, found)
	assert.Equal(t, []string{"events"}, has)
}

func TestAFailedStepLeavesTheFormatBeforeIt(t *testing.T) {
	db := formatOne(t)

	err := upgrade(db, []step{steps[0], adding("two", nil), adding("three", errors.New("no space"))})

	require.EqualError(t, err, "cannot migrate the journal to format 3: no space")
	found, has := inspect(t, db, "two", "three")
	assert.Equal(t, 2, found)
	assert.Equal(t, []string{"two"}, has)
	require.NoError(t, upgrade(db, []step{steps[0], adding("two", nil), adding("three", nil)}), "it goes on from there")
}

func TestWithNoBackupThereIsNoMigration(t *testing.T) {
	db := formatOne(t)
	require.NoError(t, os.Mkdir(db.Path()+".format-1", 0o700))

	require.ErrorContains(t, upgrade(db, []step{steps[0], adding("two", nil)}), "cannot back up")

	found, _ := inspect(t, db)
	assert.Equal(t, 1, found)
	left, err := os.ReadDir(filepath.Dir(db.Path()))
	require.NoError(t, err)
	assert.Len(t, left, 2, "no temporary file is left")
}

func TestTheCurrentFormatIsLeftAlone(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "journal.db"))
	require.NoError(t, Create(db))
	require.NoError(t, Upgrade(db))
	left, err := os.ReadDir(filepath.Dir(db.Path()))
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	db := formatOne(t)
	require.NoError(t, upgrade(db, []step{steps[0], adding("two", nil)}))
	assert.EqualError(t, upgrade(db, steps[:1]), "the journal has format 2, and this nodectl reads up to format 1: install a newer nodectl")
}

func TestAFlippedBitIsNoNewerFormat(t *testing.T) {
	db := formatOne(t)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(metaBucket).Put(formatKey, []byte{0, 0, 0, 3, 0xff, 0xff, 0xff, 0xfe})
	}))
	assert.ErrorIs(t, Upgrade(db), ErrNoFormat)
}
