package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// noteFiles finds the package files that earlier runs have stored.
func (t *transaction) noteFiles() {
	var states []tasks.State
	for _, part := range t.Parts {
		states = append(states, part.Past.Found(), part.Past.Last(), part.Past.Earlier())
	}
	for _, op := range t.Since {
		states = append(states, op.From, op.To)
	}
	for _, s := range states {
		for _, p := range stateOf(s).all() {
			if _, stored := t.host.Content.Size(p.File); p.File != "" && stored {
				t.files[p.String()] = p.File
			}
		}
	}
}

// copyOut writes content to a file in a folder, for the package manager to read.
func (k *kind) copyOut(ctx context.Context, digest content.Digest, dir, extension string) (string, error) {
	stored, err := k.host.Content.Open(ctx, digest)
	if err != nil {
		return "", err
	}
	defer stored.Close()
	file, err := os.OpenFile(filepath.Join(dir, string(digest)+extension), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = content.Copy(file, stored)
	return file.Name(), cmp.Or(err, file.Close())
}

// askForFile adds a package's file to the request, unless that version is installed.
func (t *transaction) askForFile(ctx context.Context, name string, digest content.Digest) error {
	if !t.Preview {
		if err := t.host.Content.Persist(ctx, []content.Digest{digest}); err != nil {
			return err
		}
	}
	path, err := t.copyOut(ctx, digest, t.dir, t.manager.Extension())
	if t.Preview && errors.Is(err, content.ErrMissing) {
		// A plan downloads nothing, so it cannot tell what the file holds.
		t.target[name] = pkgmanager.Package{Name: name, Version: "(not yet downloaded)"}
		return nil
	} else if err != nil {
		return err
	}
	p, err := t.manager.Inspect(ctx, path)
	switch {
	case err != nil:
		return fmt.Errorf("cannot use its source: %w", err)
	case p.Name != name:
		return fmt.Errorf("its source holds the package %s; give that as `name`", p.Name)
	}
	p.File = digest
	t.inspected[name], t.files[p.String()] = p, digest
	if now := t.installed.Get(name); now.Version != p.Version {
		t.request.Files = append(t.request.Files, path)
	} else if now.Broken {
		now.Broken = false
		t.target[name] = now
	}
	return nil
}

// secure stores a file for each package that comes, and for each that is replaced or removed.
func (t *transaction) secure(ctx context.Context) error {
	var coming []pkgmanager.Package
	for _, name := range slices.Sorted(maps.Keys(t.target)) {
		p, now := t.target[name], t.installed.Get(name)
		if p.Version == now.Version && !now.Broken {
			continue
		}
		if now.Installed() && t.files[now.String()] == "" {
			if err := t.secureInstalled(ctx, now); err != nil {
				return err
			}
		}
		if p.Installed() && t.files[p.String()] == "" {
			coming = append(coming, p)
		}
	}
	if len(coming) == 0 {
		return nil
	}
	paths, err := t.manager.Download(ctx, t.dir, coming)
	switch {
	case err != nil && t.Rollback && ctx.Err() == nil:
		// An irreversible change must not block the way back for all else. Apply says what stays.
		t.warn("cannot download the earlier packages: " + err.Error())
		return nil
	case err != nil:
		return fmt.Errorf("cannot download the packages: %w", err)
	}
	return t.store(ctx, coming, paths)
}

func (t *transaction) secureInstalled(ctx context.Context, now pkgmanager.Package) error {
	path, err := t.manager.Recover(ctx, t.dir, now)
	allowed := t.Rollback || now.Broken || slices.ContainsFunc(t.Parts, func(part tasks.Part) bool {
		return part.Change.Action != "" && desiredOf(cmp.Or(part.Want, part.Former)).Irreversible
	})
	switch {
	case err == nil:
		return t.store(ctx, []pkgmanager.Package{now}, []string{path})
	case !allowed || ctx.Err() != nil:
		return fmt.Errorf("the change could not be undone, because no file of %s can be had (%w); put it in a repository, or set `irreversible: true`", now, err)
	}
	t.warn("no file of " + now.String() + " can be had, so this change of packages cannot be undone")
	return nil
}

// store makes files durable before their folder goes.
func (t *transaction) store(ctx context.Context, packages []pkgmanager.Package, paths []string) error {
	digests := make([]content.Digest, len(paths))
	for i, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		digests[i], _, err = content.SumReader(content.Cancellable(ctx, file))
		if err = cmp.Or(err, file.Close()); err != nil {
			return err
		}
		t.host.Content.Offer(digests[i], content.Source{Name: packages[i].String(), Open: func(context.Context) (io.ReadCloser, error) { return os.Open(path) }})
		t.files[packages[i].String()] = digests[i]
	}
	return t.host.Content.Persist(ctx, digests)
}
