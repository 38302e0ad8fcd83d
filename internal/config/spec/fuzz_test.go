package spec_test

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

// FuzzRead demands that any input is either refused, or read as a spec that survives rendering.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{everything, sampleOSC, sampleButane, sampleKops, `{"files": [{"path": "/a", "mode": "644"}]}`} {
		f.Add([]byte(seed))
	}
	for _, c := range refusals {
		f.Add([]byte(c.input))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		s, _, err := specFormat.Read([]spec.Input{{Name: "a.yaml", Base: folder, Data: data}}, spec.Options{Fact: sampleFact})
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "a.yaml"), err)
			return
		}
		requireRoundTrip(t, s, false)
	})
}

// FuzzAsset demands that an asset string gives only absolute paths, or URLs with a checksum.
func FuzzAsset(f *testing.F) {
	for _, seed := range []string{"a.tgz", sum + "@https://a/b,s3://c/d", "sha256:" + sum + "@b@c", "@", "a,,b", "file:///a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, asset string) {
		text, err := json.Marshal(map[string][]string{"assets": {asset}})
		require.NoError(t, err)
		s, _, err := specFormat.Read(inputs(string(text)), spec.Options{})
		if err != nil {
			return
		}
		require.NotEmpty(t, s.Assets[0].Source)
		for _, mirror := range s.Assets[0].Source {
			require.True(t, path.IsAbs(mirror) || len(s.Assets[0].SHA256) == 64, mirror)
		}
		requireRoundTrip(t, s, true)
	})
}
