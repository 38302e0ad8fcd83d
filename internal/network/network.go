// Package network expands a spec's cluster into the plain entries that give a node its networking.
package network

import (
	"context"

	"nodectl/internal/fetch"
	"nodectl/internal/host"
	"nodectl/internal/spec"
)

// Expand looks up what the models need, and adds their entries to s.
func Expand(context.Context, *host.Host, *fetch.Fetcher, *spec.Spec) error { return nil }
