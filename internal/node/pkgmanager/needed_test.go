package pkgmanager

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyWhatNothingNeedsGoes(t *testing.T) {
	world := map[string]Package{}
	for _, entry := range stanzasOf("Package: theirs\nDepends: lib (>= 1), mta | old\nRecommends: docs\n\n" +
		"Package: lib\nPre-Depends: base:any,\n virtual\n\nPackage: base\n\nPackage: provider\nProvides: virtual (= 2)\n\n" +
		"Package: mta\n\nPackage: old\n\nPackage: docs\n\nPackage: ours\nDepends: only-ours\n\nPackage: only-ours\n") {
		world[entry.name("")] = Package{Name: entry.name(""), Details: entry.details()}
	}
	candidates := []string{"lib", "base", "provider", "mta", "docs", "ours", "only-ours"}
	want := map[string]string{"lib": "theirs", "base": "lib", "provider": "lib"}
	assert.Equal(t, want, Needed(world, candidates, false))
	want["docs"] = "theirs"
	assert.Equal(t, want, Needed(world, candidates, true))
}
