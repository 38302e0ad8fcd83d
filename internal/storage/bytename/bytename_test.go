package bytename_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/internal/storage/bytename"
)

func TestNamesSurviveJSON(t *testing.T) {
	for name, shown := range map[string]string{
		"/etc/café":    "/etc/café",
		"caf\xe9":      `caf\xe9`,
		"\xff\xfe41/a": `\xff\xfe41/a`,
		"\ufffd\xc3":   "\ufffd" + `\xc3`,
		`a\xe9`:        `a\xe9`,
	} {
		data, err := json.Marshal(bytename.Escape(name))
		require.NoError(t, err)
		var decoded string
		require.NoError(t, json.Unmarshal(data, &decoded))
		require.Equal(t, name, bytename.Unescape(decoded))
		require.Equal(t, shown, bytename.Display(decoded))
		require.Equal(t, shown, bytename.Display(name))
	}
}
