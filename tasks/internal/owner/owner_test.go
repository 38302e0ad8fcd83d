package owner

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/node/rootfs"
	"nodectl/tasks"
)

func TestDecide(t *testing.T) {
	app, staff := account{name: "app", id: 901}, account{name: "staff", id: 50}
	noUser := account{name: "app", err: fmt.Errorf(`user "app" %w`, rootfs.ErrUnknownOwner)}
	noGroup := account{name: "staff", err: fmt.Errorf(`group "staff" %w`, rootfs.ErrUnknownOwner)}
	current := IDs{UID: 7, GID: 8}
	for name, c := range map[string]struct {
		lookup    Lookup
		situation tasks.Situation
		want      Decision
		err       string
	}{
		"none declared": {want: Decision{IDs: current}},
		"only a user":   {lookup: Lookup{user: app, privileged: true}, want: Decision{IDs: IDs{901, 8}}},
		"only a group":  {lookup: Lookup{group: staff, privileged: true}, want: Decision{IDs: IDs{7, 50}}},
		"a user not yet made": {
			lookup: Lookup{user: noUser, group: staff, privileged: true},
			want:   Decision{IDs: IDs{7, 50}, Wait: `user "app" does not exist yet`, Pending: "app:50"},
		},
		"neither made yet": {
			lookup: Lookup{user: noUser, group: noGroup, privileged: true},
			want:   Decision{IDs: current, Wait: `user "app" does not exist yet, and group "staff" does not exist yet`, Pending: "app:staff"},
		},
		"never made": {lookup: Lookup{group: noGroup, privileged: true}, situation: tasks.Situation{Final: true}, err: `group "staff" does not exist; create it first`},
		"no privilege under a root": {
			lookup: Lookup{user: app, group: staff}, situation: tasks.Situation{Offline: true},
			want: Decision{IDs: current, Skipped: []tasks.Skip{{Action: tasks.Update, Reason: "chown to app:staff needs root"}}},
		},
		"no privilege, and none needed": {lookup: Lookup{user: account{name: "me", id: 7}}, situation: tasks.Situation{Offline: true}, want: Decision{IDs: current}},
		"a failed look-up":              {lookup: Lookup{user: noUser, group: account{name: "staff", err: errors.New("getent timed out")}}, err: "getent timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := c.lookup.Decide(c.situation, current)
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}
