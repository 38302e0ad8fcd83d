package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRealNodeConfigsApplyOrNameTheirDiskLevelField(t *testing.T) {
	typhoon, _ := filepath.Glob("../../../shared/data/typhoon/*.yaml")
	ignition, _ := filepath.Glob("../../../shared/data/flatcar/ignition/*.json")
	if len(typhoon) == 0 {
		t.Skip("the Typhoon and Ignition configs are not in ../shared/data")
	}
	for _, config := range append(typhoon, ignition...) {
		t.Run(filepath.Base(config), func(t *testing.T) {
			root := t.TempDir()
			nodectl := func(args ...string) (int, string) {
				var stderr strings.Builder
				return run(t.Context(), append(args, "--root", root), strings.NewReader(""), io.Discard, &stderr), stderr.String()
			}
			code, output := nodectl("apply", "-f", config)
			if strings.Contains(output, "kernelArguments is not supported") {
				require.Equal(t, exitRefused, code)
				return
			}
			require.Equal(t, exitOK, code, output)
			for _, args := range [][]string{{"plan", "--exit-code"}, {"rollback", "--to", "0"}} {
				code, output = nodectl(args...)
				require.Equal(t, exitOK, code, output)
			}
			require.NoDirExists(t, filepath.Join(root, "etc"))
			require.NoDirExists(t, filepath.Join(root, "home"))
		})
	}
}
