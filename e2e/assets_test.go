//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/storage/content"
	"nodectl/internal/testing/tartest"
)

// assetString is the form that kops uses.
func assetString(data []byte, mirrors ...string) string {
	return fmt.Sprintf("%q", string(content.Sum(data))+"@"+strings.Join(mirrors, ","))
}

func TestAssetsAreDownloadedOnceThroughAProxy(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t, rig.OwnRelease())
	plugins := rig.Run(t, node.Network.Command("tar", "-C", rig.Tool(t, "cni"), "-czf", "-", "./bridge", "./host-local", "./loopback"))
	require.NoError(t, plugins.Err())
	var downloads atomic.Int32
	node.Network.Serve("127.0.0.1:3128", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "mirror.invalid" {
			http.NotFound(w, r)
			return
		}
		downloads.Add(1)
		fmt.Fprint(w, plugins.Stdout)
	}))
	node.Write(rig.SpecPath, "apiVersion: nodectl/v1\ncluster: {networking: {kubenet: {}}}\nassets: ["+
		assetString([]byte(plugins.Stdout), "http://gone.invalid/cni.tgz?token=SECRET", "http://mirror.invalid/cni.tgz")+"]")
	const nodectl = "HTTP_PROXY=http://127.0.0.1:3128 nodectl "

	node.Sh(nodectl + "validate")
	assert.Zero(t, downloads.Load())
	assert.NotContains(t, node.Sh(nodectl+"plan 2>&1"), "SECRET")
	assert.Empty(t, node.Sh("find /var/lib /var/tmp /tmp -name 'nodectl*'"), "a plan leaves nothing behind")

	downloads.Store(0)
	node.Sh(nodectl + "apply")
	assert.Contains(t, node.Sh("CNI_COMMAND=VERSION /opt/cni/bin/bridge </dev/null"), "supportedVersions")
	assert.Equal(t, "unchanged", rig.Decode(t, node.Try(nodectl+"apply -o json")).Result)

	node.Sh("echo broken >/opt/cni/bin/bridge; echo '# a comment' >>" + rig.SpecPath)
	assert.Equal(t, []string{"file:/opt/cni/bin/bridge"}, rig.Decode(t, node.Try(nodectl+"reconcile -o json")).Drifted())
	assert.EqualValues(t, 1, downloads.Load())
}

func TestHostileArchivesChangeNothing(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	var huge bytes.Buffer
	require.NoError(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	var thousand []tartest.Item
	for i := range 1000 {
		thousand = append(thousand, tartest.File(fmt.Sprint(i), ""))
	}
	for want, archive := range map[string][]byte{
		"limit of 4 GiB":          tartest.Gzip(t, huge.Bytes()),
		"limit of 200000 entries": bytes.Repeat(tartest.Gzip(t, tartest.Tar(t, thousand...)[:1000*512]), 5000),
		"leads out":               tartest.Tar(t, tartest.File("../escaped", "")),
		"which is a symlink":      tartest.Tar(t, tartest.Other(tar.TypeSymlink, "up", "/srv"), tartest.File("up/escaped", "")),
	} {
		require.NoError(t, node.Pipe(bytes.NewReader(archive), "cat >/root/archive").Err())
		node.Write(rig.SpecPath, "apiVersion: nodectl/v1\nfiles:\n- {path: /srv/tree, type: directory, source: /root/archive, extract: true}")
		result := node.Try("ulimit -d 262144; nodectl apply")
		assert.Equal(t, 1, result.Code, result)
		assert.Contains(t, result.Stderr, "spec.yaml:3:")
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, node.Sh("ls -A /srv"))
	}
}
