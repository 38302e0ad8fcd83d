package rig

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// RegistryAddress is where a Registry listens in its network.
const RegistryAddress = "127.0.0.1:5000"

// A Registry is a real image registry that speaks plain HTTP. Its Log has a line for each request.
type Registry struct {
	*Daemon
	t      testing.TB
	client *http.Client
}

// NewRegistry starts an empty registry in a network.
func NewRegistry(t testing.TB, network *Network) *Registry {
	t.Helper()
	dir := scratch(t, "registry-")
	config := filepath.Join(dir, "config.yaml")
	text := fmt.Sprintf("{version: 0.1, log: {level: error}, http: {addr: %q}, storage: {filesystem: {rootdirectory: %q}}}", RegistryAddress, dir)
	require.NoError(t, os.WriteFile(config, []byte(text), 0o600))
	daemon := network.Daemon(Tool(t, "docker-registry"), "serve", config)
	network.WaitForPort(RegistryAddress)
	return &Registry{daemon, t, &http.Client{Transport: &http.Transport{DialContext: network.DialContext, DisableKeepAlives: true}}}
}

// Push stores an image named like "pause:3.10" with one layer, a tar archive, and returns its digest.
func (r *Registry) Push(name string, layer []byte, command ...string) string {
	r.t.Helper()
	const types = "application/vnd.oci.image."
	repository, tag, _ := strings.Cut(name, ":")
	base := "http://" + RegistryAddress + "/v2/" + repository
	upload := func(mediaType string, blob []byte) map[string]any {
		location := r.send(http.MethodPost, base+"/blobs/uploads/", "", nil).Get("Location")
		r.send(http.MethodPut, location+"&digest="+digestOf(blob), "application/octet-stream", blob)
		return map[string]any{"mediaType": types + mediaType, "digest": digestOf(blob), "size": len(blob)}
	}
	config, err := json.Marshal(map[string]any{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": map[string]any{"Cmd": command, "Env": environment},
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{digestOf(layer)}},
	})
	require.NoError(r.t, err)
	manifest, err := json.Marshal(map[string]any{
		"schemaVersion": 2, "mediaType": types + "manifest.v1+json",
		"config": upload("config.v1+json", config), "layers": []any{upload("layer.v1.tar", layer)},
	})
	require.NoError(r.t, err)
	r.send(http.MethodPut, base+"/manifests/"+tag, types+"manifest.v1+json", manifest)
	return digestOf(manifest)
}

func (r *Registry) send(method, url, contentType string, body []byte) http.Header {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, url, bytes.NewReader(body))
	require.NoError(r.t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := r.client.Do(request)
	require.NoError(r.t, err)
	require.NoError(r.t, response.Body.Close())
	require.Less(r.t, response.StatusCode, 300, "%s %s", method, url)
	return response.Header
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// Layer returns a tar archive for Push with busybox, and what a script run on the node then adds to its working folder.
func (n *Node) Layer(script string) []byte {
	n.t.Helper()
	return []byte(n.Try(`cd "$(mktemp -d)"; chmod 755 .; mkdir -p bin etc run tmp var; ln -s /run var/run
		cp /bin/busybox bin; chroot . /bin/busybox --install -s /bin
		{ :; ` + script + "\n} >&2; tar -c .").must(n.t))
}
