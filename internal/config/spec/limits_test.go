package spec_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

// bomb has ten levels, each of which names the one before ten times.
func bomb(first, level, use string) string {
	text := first + "\n"
	for i := 1; i <= 10; i++ {
		text += fmt.Sprintf(level, i, strings.Repeat(fmt.Sprintf(use, i-1), 10)) + "\n"
	}
	return text
}

func TestLimits(t *testing.T) {
	deep := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	for name, c := range map[string]struct{ text, limit string }{
		"aliases":             {bomb("x-0: &a0 [lol]", "x-%[1]d: &a%[1]d [%[2]s]", "*a%d,"), "aliases expand to more than 64 MiB"},
		"aliases of nothing":  {bomb("x-0: &a0 []", "x-%[1]d: &a%[1]d [%[2]s]", "*a%d,"), "aliases expand to more than 64 MiB"},
		"merge keys":          {bomb("x-0: &a0 {a: b}", "x-%[1]d: &a%[1]d {<<: [%[2]s]}", "*a%d,"), "aliases expand to more than 64 MiB"},
		"variables":           {bomb("files: [{path: /a, expand: true, content: '${v10}'}]\nvars:\n v0: lol", " v%d: '%s'", "${v%d}"), "variables expand to more than 64 MiB"},
		"nesting":             {"x-a: &a " + deep(64), "nested more than 64 deep"},
		"nesting by aliases":  {"x-a: &a " + deep(63) + "\nx-b: &b [*a]", "nested more than 64 deep"},
		"nesting without end": {"files: " + strings.Repeat("[", 1<<20), "nested more than 64 deep"},
		"nesting in JSON":     {`{"files": ` + deep(64) + "}", "nested more than 64 deep"},
		"size":                {strings.Repeat("#", spec.MaxSize+1), "larger than 64 MiB"},
		"tasks":               {"x-f: &f [" + strings.Repeat("a,", spec.MaxTasks/2+1) + "]\nimages: *f\nkernelModules: *f", "more than 200,000 tasks"},
		"one list":            {"images:\n" + strings.Repeat("- a\n", 10*spec.MaxTasks), "more than 200,000 tasks"},
		"one list in JSON":    {`{"images": [` + strings.Repeat("1,", spec.MaxTasks) + "1]}", "more than 200,000 tasks"},
	} {
		found := problems(t, c.text)
		assert.Len(t, found, 1, name)
		assert.Contains(t, found[0], c.limit, name)
	}
	read(t, "x-a: &a "+deep(63)+"\nx-b: &b {a: b}")
}

func TestProblemsAreCapped(t *testing.T) {
	found := problems(t, "files:\n"+strings.Repeat("- {path: a}\n", 1000))
	assert.Len(t, found, 201)
	assert.Equal(t, "there are more; only the first 200 are shown", found[200])
}

func TestReadPathRefusesWhatIsTooLarge(t *testing.T) {
	sparse := filepath.Join(writeFiles(t, map[string]string{"a.yaml": ""}), "a.yaml")
	require.NoError(t, os.Truncate(sparse, 1<<36))
	for _, path := range []string{sparse, "/dev/zero"} {
		_, err := spec.ReadPath(path)
		assert.ErrorContains(t, err, "larger than 64 MiB")
	}
}

func BenchmarkRead20k(b *testing.B) {
	var text strings.Builder
	text.WriteString("files:\n")
	for i := range 20_000 {
		fmt.Fprintf(&text, "  - path: /srv/%d/%d\n    mode: \"0644\"\n    content: |\n%s", i/50, i, strings.Repeat("      "+strings.Repeat("x", 63)+"\n", 16))
	}
	given := inputs(text.String())
	b.ReportAllocs()
	for b.Loop() {
		s, _, err := specFormat.Read(given, spec.Options{})
		require.NoError(b, err)
		_, _ = io.WriteString(io.Discard, s.Digest()())
	}
}
