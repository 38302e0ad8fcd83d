package effect

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nodectl/internal/storage/content"
)

// entryOf reads "-" as absent, "?" as a file whose content was not read, and anything else as a file's content.
func entryOf(text string) Entry {
	switch text {
	case "-":
		return Entry{}
	case "?":
		return Entry{Type: File}
	}
	return Entry{Type: File, Digest: content.Digest(text)}
}

func TestWhatAPlaceGoesBackTo(t *testing.T) {
	// A history is runs, parted by commas, of effects written as BEFORE>AFTER.
	for history, want := range map[string]string{
		"a>b, b>c":          "a",
		"a>b, edit>c":       "a",
		"->a, a>-":          "-",
		"->a, a>-, users>b": "users",
		"->a, a>- a>-":      "-",
		"?>?, data>b":       "data",
		"?>?, ->b":          "-",
	} {
		var targets Targets
		for run, effects := range strings.Split(history, ",") {
			for text := range strings.FieldsSeq(effects) {
				before, after, _ := strings.Cut(text, ">")
				targets.Add(&Effect{Place: "/f", Before: entryOf(before), After: entryOf(after)}, Writer{Run: run + 1, Succeeded: true})
			}
		}
		assert.Equal(t, entryOf(want), targets.List()[0].To, history)
	}
}

func TestAPlaceKeepsItsBytes(t *testing.T) {
	for _, filesystem := range []string{"", "ext4-0a1b"} {
		gotFilesystem, path := NewPlace(filesystem, "/a:b").Join("caf\xe9").Split()
		assert.Equal(t, []string{filesystem, "/a:b/caf\xe9"}, []string{gotFilesystem, path})
	}
}
