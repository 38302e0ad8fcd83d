package image

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"

	"nodectl/internal/node/command"
)

type docker struct{ socket }

func newDocker(root string) *docker {
	return &docker{newSocket(filepath.Join(root, "var/run/docker.sock"), nil)}
}

func (d *docker) has(ctx context.Context, reference Reference) (bool, error) {
	return d.call(ctx, http.MethodGet, "/images/"+string(reference)+"/json")
}

func (d *docker) remove(ctx context.Context, reference Reference) error {
	_, err := d.call(ctx, http.MethodDelete, "/images/"+string(reference))
	return err
}

func (d *docker) call(ctx context.Context, method, path string) (found bool, err error) {
	reply, err := d.ask(ctx, method, path, http.Header{}, nil)
	if err != nil {
		return false, err
	}
	if reply.status == http.StatusOK || reply.status == http.StatusNotFound {
		return reply.status == http.StatusOK, nil
	}
	return false, fmt.Errorf("docker answered with status %d: %s", reply.status, bytes.TrimSpace(reply.body))
}

// pull uses the command, because it and not the daemon holds the credentials.
func (d *docker) pull(ctx context.Context, reference Reference) error {
	_, err := command.Output(ctx, pullTimeout, []string{"docker", "--host", "unix://" + d.path, "pull", string(reference)})
	return err
}

func (d *docker) load(ctx context.Context, archive io.Reader) error {
	return command.Options{Timeout: pullTimeout, Input: archive}.Run(ctx, "docker", "--host", "unix://"+d.path, "load")
}
