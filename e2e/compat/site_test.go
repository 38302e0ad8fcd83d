//go:build compat

// Package compat builds the last release from git and holds today's code against it. Run it with "make compat".
package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/snapshot"
)

const killed = 128 + 9

// site is a throw-away root and its state folder, as one binary sees them.
type site struct {
	t           *testing.T
	binary, dir string
}

func newSite(t *testing.T, binary string) site {
	s := site{t: t, binary: binary, dir: t.TempDir()}
	s.write("root/etc/theirs", "found here\n")
	return s
}

// with returns the same site under another binary.
func (s site) with(binary string) site {
	s.binary = binary
	return s
}

// clone returns a site with a copy of the root and the state folder.
func (s site) clone() site {
	original := s.dir
	s.dir = s.t.TempDir()
	require.NoError(s.t, rig.Run(s.t, exec.CommandContext(s.t.Context(), "cp", "-a", original+"/.", s.dir)).Err())
	return s
}

func (s site) write(name, text string) {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o644))
}

// command prepares a command line, whose words are split at spaces.
func (s site) command(line string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.binary, append([]string{"--root=root", "--state-dir=state"}, strings.Fields(line)...)...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(env, []string{"AWS_EC2_METADATA_DISABLED=true"})
	return cmd
}

func (s site) try(line string, env ...string) rig.Result {
	return rig.Run(s.t, s.command(line, env...))
}

func (s site) must(line string) string {
	s.t.Helper()
	result := s.try(line)
	require.NoError(s.t, result.Err())
	return result.Stdout
}

// snapshot reads "root" or "state".
func (s site) snapshot(folder string) snapshot.Tree {
	tree, err := snapshot.Take(filepath.Join(s.dir, folder))
	require.NoError(s.t, err)
	return tree
}

// specOf has every kind that works under --root. Between versions some tasks are updated, some created and some released.
func specOf(version string) string {
	return strings.ReplaceAll(`apiVersion: nodectl/v1
files:
  - {path: /etc/app/app.conf, content: "version @V\n", mode: "0644", restarts: [app.service]}
  - {path: /etc/app/only-@V/file, content: mine}
  - {path: /etc/app/current, type: symlink, target: only-@V}
  - {path: /etc/theirs, content: "taken over by @V"}
services:
  - name: app.service
    unit: "[Service]\nExecStart=/bin/sleep 100@V\n[Install]\nWantedBy=multi-user.target\n"
    health: {settle: 0s}
mounts: [{path: /mnt/scratch@V, type: tmpfs}]
certificates:
  - {name: ca, type: ca, commonName: ca, keyType: ecdsa-p256, cert: /etc/pki/ca.crt, key: /etc/pki/ca.key}
  - {name: app, type: server, signer: ca, commonName: app, altNames: [app.example], keyType: ecdsa-p256, cert: /etc/pki/app.crt, key: /etc/pki/app.key}
sysctls: {net.ipv4.ip_default_ttl: 6@V}
`, "@V", version)
}

// failingSpec fails after its other changes, since an owner is looked up when its step runs.
func failingSpec(version string) string {
	return strings.Replace(specOf(version), "files:\n", "files:\n  - {path: /etc/app/bad, content: x, owner: nobody-at-all}\n", 1)
}
