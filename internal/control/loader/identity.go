package loader

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"nodectl/internal/storage/content"
	"nodectl/state"
)

// identity hashes the parsed documents, the variables and the local sources.
func (l *Loader) identity(documents string, in *Inputs) string {
	hash := sha256.New()
	fmt.Fprintln(hash, documents)
	for _, name := range slices.Sorted(maps.Keys(in.Set)) {
		fmt.Fprintf(hash, "%q=%q\n", name, in.Set[name])
	}
	for _, local := range l.env.Parts.Fetch.Locals() {
		fmt.Fprintln(hash, local.Digest)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// withUnpinned adds channels and their manifests to an identity, so that a hold on one version does not hold the next.
func withUnpinned(spec state.Spec, unpinned []content.Digest, fold *state.Fold) string {
	// Versions that wrote journal format 1 left them out. A spec that such a version recorded keeps its identity.
	isKnown := fold.InForce.Same(spec) || fold.Open != nil && fold.Open.Spec.Same(spec) || fold.HoldOn(spec.Identity) != nil
	if len(unpinned) == 0 || isKnown {
		return spec.Identity
	}
	return string(content.Sum(fmt.Append(nil, spec.Identity, unpinned)))
}
