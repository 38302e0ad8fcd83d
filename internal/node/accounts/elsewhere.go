package accounts

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strconv"
	"time"

	"nodectl/internal/node/command"
)

// vendorFolders hold the accounts that Flatcar and Fedora CoreOS ship, which cannot be changed.
var vendorFolders = [...]string{"/usr/share/baselayout", "/usr/lib"}

// Lookup returns the row of a name or a number in Passwd or Group. It also finds accounts
// that are not in that table, such as a directory server's. It returns nil if there is none.
func (db *Database) Lookup(ctx context.Context, t *Table, key string) (Row, error) {
	column, database := Name, path.Base(t.path)
	if _, err := strconv.ParseUint(key, 10, 32); err == nil {
		column = ID
	}
	if row := t.FindBy(column, key); row != nil {
		return row, nil
	}
	for _, folder := range vendorFolders {
		// Most systems have no such file.
		data, _ := db.fs.ReadFile(path.Join(folder, database))
		if row := (&Table{rows: parse(string(data))}).FindBy(column, key); row != nil {
			return row, nil
		}
	}
	if db.host.Offline {
		return nil, nil
	}
	const notFound = 2
	answer, err := command.Output(ctx, 30*time.Second, []string{"getent", database, "--", key})
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == notFound || errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot look up %q in %s: %w", key, database, err)
	}
	return (&Table{rows: parse(answer)}).FindBy(column, key), nil
}
