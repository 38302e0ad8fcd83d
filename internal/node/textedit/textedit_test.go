package textedit

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinesAndBlocks(t *testing.T) {
	port, block := Selector{Format: Line, Match: "^#?Port "}, Selector{Format: Block, Block: "b", Comment: "#"}
	const marked = "# BEGIN nodectl b\nx\n# END nodectl b\n"
	for name, c := range map[string]struct {
		text     string
		selector Selector
		value    string
		hints    Hints
		want     string
	}{
		"replaced in its place":     {text: "a\n#Port 22\nb\n", selector: port, value: "Port 2\n", want: "a\nPort 2\nb\n"},
		"added at the end":          {text: "a\n", selector: port, value: "Port 2\n", want: "a\nPort 2\n"},
		"no final newline":          {text: "a", selector: port, value: "Port 2\n", want: "a\nPort 2\n"},
		"CRLF stays":                {text: "a\r\nPort 1\r\n", selector: port, value: "Port 2\n", want: "a\r\nPort 2\r\n"},
		"a byte order mark stays":   {text: "\ufeffPort 1\n", selector: port, value: "Port 2\n", want: "\ufeffPort 2\n"},
		"Latin-1 stays":             {text: "caf\xe9\n", selector: port, value: "Port 2\n", want: "caf\xe9\nPort 2\n"},
		"before a section":          {text: "a\nMatch x\nMatch y\n", selector: port, value: "Port 2\n", hints: Hints{Before: "^Match"}, want: "a\nPort 2\nMatch x\nMatch y\n"},
		"after the last":            {text: "a\na\nb\n", selector: port, value: "Port 2\n", hints: Hints{After: "^a"}, want: "a\na\nPort 2\nb\n"},
		"a pattern that it outgrew": {text: "Port 2\n", selector: Selector{Format: Line, Match: "^#Port"}, value: "Port 3\n", hints: Hints{Own: []string{"Port 2\n"}}, want: "Port 3\n"},
		"all are removed":           {text: "Port 1\na\nPort 2\n", selector: Selector{Format: Line, Match: "^Port", All: true}, want: "a\n"},
		"and come back in place": {
			text: "new\na\nb\n", selector: Selector{Format: Line, Match: "^Port", All: true}, value: "Port 1\nPort 2\n",
			hints: Hints{Original: "a\nPort 1\nb\nPort 2\n"}, want: "new\na\nPort 1\nb\nPort 2\n",
		},
		"a block is added":    {text: "a\n", selector: block, value: BlockValue(block, "x"), want: "a\n" + marked},
		"a block is replaced": {text: "# BEGIN nodectl b\n1\n2\n# END nodectl b\nz\n", selector: block, value: BlockValue(block, "x\n"), want: marked + "z\n"},
		"a block is removed":  {text: "a\n" + marked + "z\n", selector: block, want: "a\nz\n"},
	} {
		got, err := Set(c.text, c.selector, c.value, c.hints)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func merge(t *testing.T, format Format, text, object string) (string, error) {
	t.Helper()
	settings, err := Settings(format, object)
	for i := 0; i < len(settings) && err == nil; i++ {
		text, err = Set(text, settings[i].Selector, settings[i].Value, Hints{})
	}
	return text, err
}

func TestMergesKeepTheLayout(t *testing.T) {
	for _, c := range []struct {
		format             Format
		text, object, want string
	}{
		{JSON, "{\n\t\"z\": 1.50, // why\n\t\"a\": {\"b\": 1}\n}\n", `{"z":2,"n":{"m":"<&>"}}`, "{\n\t\"z\": 2, // why\n\t\"a\": {\"b\": 1},\n\t\"n\": {\n\t\t\"m\": \"<&>\"\n\t}\n}\n"},
		{JSON, "", `{"a":[1]}`, "{\n  \"a\": [1]\n}\n"},
		{JSON, `{"a": 12345678901234567890, "b": 1}`, `{"b":null}`, `{"a": 12345678901234567890}`},
		{INI, "; top\n[a]\nk = 1 ; why\n\n[b]\nx = 1\n", `{"a":{"k":2,"n":"y z"},"c":{"d":true}}`, "; top\n[a]\nk = 2 ; why\nn = y z\n\n[b]\nx = 1\n\n[c]\nd = true\n"},
		{INI, "a=1\r\n[s]\r\nb=2\r\n", `{"top":1.10,"s":{"b":null}}`, "a=1\r\ntop=1.10\r\n[s]\r\n"},
		{INI, "[mysqld]\nskip-networking\n!includedir /etc\n", `{"mysqld":{"port":1}}`, "[mysqld]\nskip-networking\nport = 1\n!includedir /etc\n"},
		{TOML, "# untouched\na = 1\n", `{"a":1}`, "# untouched\na = 1\n"},
	} {
		got, err := merge(t, c.format, c.text, c.object)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.want, got)
	}
}

func TestWhatCannotBeEditedSaysWhy(t *testing.T) {
	for _, c := range []struct {
		format             Format
		text, object, want string
	}{
		{JSON, "a = hunter2\n", `{"a":1}`, "not valid JSON at line 1"},
		{JSON, "[1]", `{"a":1}`, "no object"},
		{JSON, `{"a": 5}`, `{"a":{"b":1}}`, "a holds a single value"},
		{TOML, `{"a": 1}`, `{"a":1}`, "not valid TOML at line 1"},
		{INI, "{\n\"a\": 1\n}", `{"a":1}`, "not valid INI at line 1"},
		{INI, "[s]\na=1\na=2\n", `{"s":{"a":1}}`, "twice, at lines 2 and 3"},
		{INI, "", `{"s":{"a":[1]}}`, "no lists"},
		{INI, "", `{"s":{"a":{"b":1}}}`, "nothing deeper"},
		{JSON, "\xff\xfe{\x00}\x00", `{"a":1}`, "UTF-16"},
	} {
		_, err := merge(t, c.format, c.text, c.object)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := Get("Port 1\n#Port 2\n", Selector{Format: Line, Match: "Port"}, Hints{})
	require.ErrorContains(t, err, "lines 1 and 2")
	_, err = Get("# BEGIN nodectl b\n", Selector{Format: Block, Block: "b", Comment: "#"}, Hints{})
	require.ErrorContains(t, err, "END nodectl b")
}

// randomObject gives the keys a and b maps, and the keys c and d other values, so that any two objects can be merged.
func randomObject(random *rand.Rand, depth int) map[string]any {
	object := map[string]any{"d": float64(random.IntN(3))}
	if random.IntN(2) == 0 {
		object["c"] = []any{"x.y", true, []any{1.0, "\"\n"}}[random.IntN(3)]
	}
	for _, key := range []string{"a", "b.b"} {
		if depth > 0 && random.IntN(2) == 0 {
			object[key] = randomObject(random, depth-1)
		}
	}
	return object
}

func merged(base, patch map[string]any) map[string]any {
	for key, value := range patch {
		if inner, isMap := base[key].(map[string]any); isMap {
			value = merged(inner, value.(map[string]any))
		}
		base[key] = value
	}
	return base
}

// The formats' own parsers must read the merged values, and after the way back the first ones.
func TestMergingAndGivingBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 300 {
		base, patch := randomObject(random, 2), randomObject(random, 2)
		format, encode, decode := JSON, func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "  ") }, json.Unmarshal
		if round%2 == 0 {
			format, encode, decode = TOML, toml.Marshal, toml.Unmarshal
		}
		read := func(text string) string {
			var value map[string]any
			require.NoError(t, decode([]byte(text), &value), text)
			return fmt.Sprint(value)
		}
		original, err := encode(base)
		require.NoError(t, err)
		object, err := json.Marshal(patch)
		require.NoError(t, err)
		text, err := merge(t, format, string(original), string(object))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(merged(base, patch)), read(text))

		settings, _ := Settings(format, string(object))
		for _, setting := range settings {
			found, err := Get(string(original), setting.Selector, Hints{})
			require.NoError(t, err)
			text, err = Set(text, setting.Selector, found, Hints{GivingBack: true, Original: string(original)})
			require.NoError(t, err)
		}
		require.Equal(t, read(string(original)), read(text))
	}
}
