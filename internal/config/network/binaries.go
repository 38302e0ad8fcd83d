package network

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/config/network/cni"
	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
)

const parallelDownloads = 4

// findBinaries returns the names of the binaries to install for a mode.
func (x *expansion) findBinaries(ctx context.Context, mode string) ([]string, error) {
	required, optional := cni.Binaries(mode)
	if len(required) == 0 && !x.filesUseAssets() {
		return nil, nil
	}
	if err := x.checkAssets(ctx); err != nil {
		return nil, err
	}
	var found, missing []string
	var problems []error
	for _, name := range slices.Concat(required, optional) {
		_, err := x.fetch.Asset(ctx, x.spec.AssetSources(), name)
		switch {
		case err == nil || errors.Is(err, fetch.ErrNoNetwork):
			found = append(found, name)
		case !errors.Is(err, fetch.ErrNoAsset):
			problems = append(problems, x.spec.Cluster.Networking.At.Errorf("%w", err))
		case slices.Contains(required, name) && cni.Declared(x.spec.Files, name) == nil:
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		problems = append(problems, x.spec.Cluster.Networking.At.Errorf("%s needs CNI binaries that no asset has: %s; %s",
			mode, strings.Join(missing, ", "), fetch.Searched(x.spec.AssetSources())))
	}
	return found, errors.Join(problems...)
}

func (x *expansion) filesUseAssets() bool {
	return len(x.spec.Assets) > 0 && slices.ContainsFunc(x.spec.Files, func(file spec.File) bool { return file.Asset != "" })
}

// checkAssets reports a bad asset once, where it is declared, instead of at every file that is looked for in it.
func (x *expansion) checkAssets(ctx context.Context) error {
	problems := make([]error, len(x.spec.Assets))
	var group errgroup.Group
	group.SetLimit(parallelDownloads)
	for i, asset := range x.spec.Assets {
		group.Go(func() error {
			if err := x.fetch.CheckAsset(ctx, asset.AsSource()); err != nil && !errors.Is(err, fetch.ErrNoNetwork) {
				problems[i] = asset.At.Errorf("%w", err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(problems...))
}
