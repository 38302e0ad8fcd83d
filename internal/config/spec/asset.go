package spec

import "nodectl/internal/remote/fetch"

// AsSource returns the asset in the form that a fetch.Fetcher takes.
func (a Asset) AsSource() fetch.Source { return a.source(a.Source, a.SHA256) }

// AssetSources returns all assets in the form that a fetch.Fetcher takes.
func (s *Merged) AssetSources() []fetch.Source {
	sources := make([]fetch.Source, len(s.Assets))
	for i, asset := range s.Assets {
		sources[i] = asset.AsSource()
	}
	return sources
}
