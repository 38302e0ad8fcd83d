package join

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/durable"
)

// record is what a node remembers of its join. Its JSON is a stored format. The certificate is only in the kubeconfig.
type record struct {
	Node       string        `json:"node"`
	Kubeconfig string        `json:"kubeconfig"`
	Lifetime   time.Duration `json:"lifetime,omitempty"`
	// Source is the path of the kubeconfig that join was given, if any.
	Source  string  `json:"source,omitempty"`
	Pending pending `json:"pending,omitzero"`
	// Denial keeps the timer from asking again, which would override whoever denied the request.
	Denial string `json:"denial,omitempty"`
}

// pending is a request that has yet to give a certificate.
type pending struct {
	Key string `json:"key,omitempty"`
	// Token is a kubeconfig with the bootstrap token, which is kept only for as long as the request.
	Token string `json:"token,omitempty"`
	// WaitsFor is what the request was last seen to need.
	WaitsFor string `json:"waitsFor,omitempty"`
}

func recordPath(stateDir string) string { return filepath.Join(stateDir, "join", "join.json") }

// readRecord returns a zero record on a node that has not joined.
func readRecord(stateDir string) (record, error) {
	var r record
	data, err := os.ReadFile(recordPath(stateDir))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return r, fmt.Errorf("cannot tell whether this node has joined a fleet: %w", err)
	}
	// The decoder's error could quote the key.
	if json.Unmarshal(data, &r) != nil || !isNodeName(r.Node) || !filepath.IsAbs(r.Kubeconfig) {
		return record{}, fmt.Errorf("%s is damaged, so this node's certificate is not renewed: delete it, and run `nodectl fleet join`", recordPath(stateDir))
	}
	return r, nil
}

// write removes the file if the record is zero.
func (r record) write(stateDir string) error {
	if r == (record{}) {
		return os.RemoveAll(recordPath(stateDir))
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return durable.WriteFile(recordPath(stateDir), data, 0o600)
}

// lock keeps a join and the timer apart. It is not the run lock, so that a long run holds up no join.
func lock(ctx context.Context, stateDir string) (*os.File, error) {
	dir := filepath.Dir(recordPath(stateDir))
	// The state folder is made on its own, since it must be private and a mere parent would not be.
	if err := errors.Join(durable.MkdirAll(stateDir), durable.MkdirAll(dir)); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			if err = kube.Pause(ctx, 50*time.Millisecond); err == nil {
				continue
			}
		}
		if err == nil {
			err = durable.SweepTemp(dir)
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", dir, err), folder.Close())
		}
		return folder, nil
	}
}
