package image

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

const app tasks.ID = "image:127.0.0.1:5000/app:1"

// newKind returns a kind whose root is short enough for a socket's path.
func newKind(t *testing.T) *kind {
	t.Helper()
	h := tasktest.NewHost(t)
	root, err := os.MkdirTemp("", "image")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	h.Root, h.Offline = root, false
	return &kind{host: h, startUp: 20 * time.Millisecond, pause: time.Millisecond}
}

// fakeDocker stands in for the daemon, and for a command whose first pulls fail.
// It returns a count of the pulls. The real runtimes are tested end to end.
func fakeDocker(t *testing.T, k *kind, failures string) (pulls func() int) {
	t.Helper()
	root := k.host.Root
	script := "#!/bin/sh\ncd " + root + "; echo >>pulls; [ $(wc -l <pulls) -gt " + failures + " ] && touch pulled"
	require.NoError(t, os.WriteFile(root+"/docker", []byte(script), 0o755))
	t.Setenv("PATH", root+":"+os.Getenv("PATH"))
	require.NoError(t, os.MkdirAll(root+"/var/run", 0o755))
	listener, err := net.Listen("unix", root+"/var/run/docker.sock")
	require.NoError(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := os.Stat(root + "/pulled")
		if r.Method == http.MethodDelete {
			err = os.Remove(root + "/pulled")
		}
		if err != nil {
			w.WriteHeader(http.StatusNotFound)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return func() int {
		data, _ := os.ReadFile(filepath.Join(root, "pulls"))
		return len(data)
	}
}

func pullApp(t *testing.T, k *kind) error {
	t.Helper()
	return k.Apply(t.Context(), []tasks.Op{{ID: app, To: &state{Runtime: Docker, Present: true}}})[0]
}

func TestConformance(t *testing.T) {
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		k := newKind(t)
		fakeDocker(t, k, "0")
		socket := k.host.Root + "/var/run/docker.sock"
		return tasktest.Case{
			Kind: k, Host: k.host, ID: app, Want: &Desired{Runtime: Docker},
			NewKind: func() tasks.Kind { return New(k.host) },
			Snapshot: func(*testing.T) string {
				if _, err := os.Stat(k.host.Root + "/pulled"); err != nil {
					return "no image"
				}
				return "the image"
			},
			Withhold: func(t *testing.T) func() {
				require.NoError(t, os.Rename(socket, socket+".off"))
				return func() { require.NoError(t, os.Rename(socket+".off", socket)) }
			},
		}
	})
}

func TestAPullIsRetriedAndNotRepeated(t *testing.T) {
	k := newKind(t)
	pulls := fakeDocker(t, k, "2")
	require.NoError(t, pullApp(t, k))
	require.NoError(t, pullApp(t, k))
	assert.Equal(t, 3, pulls())
}

func TestAPullIsGivenUp(t *testing.T) {
	k := newKind(t)
	pulls := fakeDocker(t, k, "99")
	require.ErrorContains(t, pullApp(t, k), "cannot pull it: docker failed")
	assert.Equal(t, pullAttempts, pulls())
}

func TestARuntimeThatIsDownIsNoDriftAndIsWaitedFor(t *testing.T) {
	k, want := newKind(t), &Desired{Runtime: Docker}
	seen := k.Observe(t.Context(), []tasks.Subject{{ID: app, Want: want, Past: tasktest.Past{}}})[0]
	require.NoError(t, seen.Err)
	assert.True(t, seen.State.Same(&state{Runtime: Docker, Present: true}))

	for _, final := range []bool{false, true} {
		change, err := want.Diff(tasks.Situation{Observed: seen.State, Final: final})
		require.NoError(t, err)
		assert.Equal(t, !final, change.Deferred)
	}
	assert.ErrorContains(t, pullApp(t, k), "start docker.service, or declare it")
}

func TestOnlyAnImageKnownToBePulledIsRemoved(t *testing.T) {
	for _, found := range []*state{{Runtime: Docker, Present: true}, {Runtime: Docker, Unknown: true}, {Runtime: Containerd}} {
		change, err := newKind(t).Release(tasks.Situation{Observed: &state{Runtime: Docker, Present: true}, Past: tasktest.Past{AsFound: found}})
		require.NoError(t, err)
		assert.Zero(t, change, "%+v", found)
	}
}

func TestReferences(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"alpine":                        "docker.io/library/alpine:latest",
		"alpine:3":                      "docker.io/library/alpine:3",
		"cilium/cilium:v1":              "docker.io/cilium/cilium:v1",
		"index.docker.io/alpine":        "docker.io/library/alpine:latest",
		"quay.io/cilium/cilium:v1.18.2": "quay.io/cilium/cilium:v1.18.2",
		"localhost/a__b":                "localhost/a__b:latest",
		"mirror:5000/a":                 "mirror:5000/a:latest",
		"[::1]:5000/a:1" + digest:       "[::1]:5000/a" + digest,
	} {
		reference, err := ParseReference(text)
		require.NoError(t, err, text)
		assert.Equal(t, Reference(want), reference)
	}
	for _, text := range []string{"", "-x", "Alpine", "a b", "a:", "a/../b", "a//b", "https://a.io/b", "a@sha256:abc", "a:1?x", "a\n"} {
		_, err := ParseReference(text)
		assert.Error(t, err, "%q", text)
	}
}

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for reference, want := range map[Reference]bool{
		"localhost/a:1": true, "localhost:5000/a:1": true, "127.0.0.1/a:1": true, "[::1]:5000/a:1": true,
		"localhost.example.com/a:1": false, "127.0.0.1.example.com/a:1": false, "192.0.2.1:5000/a:1": false,
	} {
		assert.Equal(t, want, reference.onLoopback(), reference)
	}
}
