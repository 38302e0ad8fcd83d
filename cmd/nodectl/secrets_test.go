package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCommandLineIsMasked(t *testing.T) {
	for given, want := range map[string]string{
		"apply --set pw=a=b -f /spec":     "apply --set pw=*** -f /spec",
		"apply --set=pw=abc":              "apply --set=pw=***",
		"apply --set abc":                 "apply --set ***",
		"apply --secret pw=abc":           "apply --secret pw=***",
		"apply -f https://u:p@localhost":  "apply -f https://*************",
		"apply --file=https://a/b?sig=c":  "apply --file=https://*********",
		"apply -f https://localhost/spec": "apply -f https://localhost/spec",
	} {
		assert.Equal(t, want, strings.Join(maskArguments(strings.Fields(given)), " "))
	}
}

func TestASecretFileIsReadAsEditorsSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for _, c := range []struct{ saved, want string }{
		{"pw", "pw"}, {"pw\n", "pw"}, {"pw\r\n", "pw"}, {"\ufeffpw\r\n", "pw"}, {" p w  \n", " p w  "}, {"two\nlines\n", "two\nlines"},
	} {
		require.NoError(t, os.WriteFile(path, []byte(c.saved), 0o600))
		value, err := readSecret(path)
		require.NoError(t, err)
		assert.Equal(t, c.want, value)
	}
	require.NoError(t, os.WriteFile(path, []byte("\xff\xfep\x00w\x00"), 0o600))
	_, err := readSecret(path)
	require.ErrorContains(t, err, "not UTF-8")
}
