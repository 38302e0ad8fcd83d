package compile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/host"
	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
	"nodectl/tasks"
	"nodectl/tasks/addon"
)

// parallelManifests is how many manifests of a channel are downloaded at once.
const parallelManifests = 8

// addons declares the addons. It asks no API server, so that a cluster that is down does not delay the node.
// It stores every version of an addon, and the kind chooses one later.
func (c *compiler) addons(ctx context.Context) {
	section := c.spec.Addons
	if section == nil {
		return
	}
	settings := addon.Settings{
		RemoveOrphans: section.RemoveOrphans, AllowDelete: section.AllowDelete, AllowRecreate: section.AllowRecreate,
		Wait: time.Duration(section.Wait), PutBack: section.OnFailure == "rollback", Elsewhere: section.Elsewhere,
	}
	before := len(c.entries)
	for _, location := range section.Channels {
		for _, listing := range c.readChannel(ctx, section.At.Of("channels"), location) {
			known := c.byID[addon.ID(listing.Name)]
			if known == nil {
				known = c.add(positionOf(listing), addon.ID(listing.Name), &addon.Addon{Settings: settings})
			}
			want := known.Want.(*addon.Addon)
			want.Entries = append(want.Entries, listing.Entry)
		}
	}
	for _, inline := range section.Inline {
		c.inlineAddon(ctx, inline, settings)
	}
	if len(c.entries) == before {
		c.add(section.At, addon.SettingsID, &addon.Addon{Settings: settings}).Implicit = true
	}
}

func (c *compiler) inlineAddon(ctx context.Context, inline spec.InlineAddon, settings addon.Settings) {
	if err := channel.CheckName(inline.Name); err != nil {
		c.fail(inline.At.Of("name").Errorf("%w", err))
	}
	manifest, at := []byte(inline.Manifest), inline.At.Of("manifest")
	if inline.Source != "" {
		manifest, at = c.readSource(ctx, inline), inline.At.Of("source")
	}
	objects := c.parseManifest(at, inline.Name, manifest)
	if inline.Namespace != "" {
		manifest = channel.InNamespace(objects, inline.Namespace)
	}
	want := &addon.Addon{
		Entries:  []channel.Entry{{ManifestHash: channel.Revision(objects), Manifest: c.host.Content.Add(manifest)}},
		Settings: settings, KeepWhileUsed: inline.KeepWhileUsed,
	}
	if inline.Retire != nil {
		want.Retire = &addon.Retire{AfterNodes: inline.Retire.AfterNodes}
		if err := channel.CheckLabels(inline.Retire.AfterNodes); err != nil {
			c.fail(inline.At.Of("retire").Errorf("cannot select nodes by these labels: %w", err))
		}
	}
	c.add(inline.At, addon.ID(inline.Name), want)
}

func (c *compiler) readSource(ctx context.Context, inline spec.InlineAddon) []byte {
	manifest, err := c.fetch.ReadUnpinned(ctx, inline.Source, channel.MaxManifest)
	if err != nil {
		c.unreadable(inline.At.Of("source"), "manifest of "+inline.Name, err)
	} else if sum := string(content.Sum(manifest)); inline.SHA256 != "" && sum != inline.SHA256 {
		c.fail(inline.At.Of("sha256").Errorf("the manifest of %s has another checksum: %s", inline.Name, sum))
	}
	return manifest
}

func (c *compiler) parseManifest(at spec.Position, name string, manifest []byte) []*kube.Object {
	objects, problems := channel.ParseManifest(manifest)
	for _, problem := range problems {
		c.fail(at.Errorf("in the manifest of %s, %w", name, problem))
	}
	return objects
}

// readChannel returns the entries of a channel, with their manifests stored.
func (c *compiler) readChannel(ctx context.Context, at spec.Position, location string) []channel.Listing {
	data, err := c.fetch.ReadUnpinned(ctx, location, channel.MaxManifest)
	if err != nil {
		c.unreadable(at, "channel", err)
		return nil
	}
	listings, warnings, err := channel.Parse(fetch.Redact(location), data)
	if err != nil {
		c.fail(err)
	}
	for _, warning := range warnings {
		c.host.Diagnostics.Warn(warning)
	}
	manifests, errs := make([][]byte, len(listings)), make([]error, len(listings))
	var group errgroup.Group
	group.SetLimit(parallelManifests)
	for i, listing := range listings {
		if manifests[i] = data; listing.Source != "" {
			group.Go(func() error {
				manifests[i], errs[i] = c.readManifest(ctx, location, listing.Source)
				return nil
			})
		}
	}
	_ = group.Wait()
	for i := range listings {
		listing := &listings[i]
		if errs[i] != nil {
			c.unreadable(positionOf(*listing), "manifest of "+listing.Name, errs[i])
			continue
		}
		c.parseManifest(positionOf(*listing), listing.Name, manifests[i])
		listing.Manifest = c.host.Content.Add(manifests[i])
		if listing.ManifestHash != "" && listing.ManifestHash != channel.Hash(manifests[i]) {
			c.host.Diagnostics.Warn(fmt.Sprintf("%s: the manifestHash of %s does not match its manifest, which is applied as it is", listing.At, listing.Name))
		}
	}
	return listings
}

func positionOf(listing channel.Listing) spec.Position {
	return spec.Position{File: listing.At.File, Line: listing.At.Line, Column: listing.At.Column}
}

func (c *compiler) readManifest(ctx context.Context, channelLocation, source string) ([]byte, error) {
	location, err := fetch.Resolve(channelLocation, source)
	if err != nil {
		return nil, err
	}
	return c.fetch.ReadUnpinned(ctx, location, channel.MaxManifest)
}

func (c *compiler) unreadable(at spec.Position, what string, err error) {
	if !errors.Is(err, fetch.ErrNoNetwork) {
		c.fail(at.Errorf("cannot read the %s: %w", what, err))
	}
}

// Manifests returns the objects of an expanded spec's addons as a YAML stream.
// With no server to ask, cluster.kubernetesVersion chooses among their entries.
func Manifests(ctx context.Context, h *host.Host, f *fetch.Fetcher, s *spec.Merged, showSecrets bool) ([]byte, error) {
	c := &compiler{host: h, fetch: f, spec: s, byID: map[tasks.ID]*entry{}}
	c.addons(ctx)
	if err := errors.Join(c.problems...); err != nil {
		return nil, err
	}
	var objects []*kube.Object
	for _, e := range c.entries {
		if chosen := c.chooseOffline(e); chosen != nil {
			manifest, err := h.Content.Read(ctx, chosen.Manifest, channel.MaxManifest)
			if err != nil {
				return nil, err
			}
			objects = append(objects, c.parseManifest(e.at, e.ID.Name(), manifest)...)
		}
	}
	if err := errors.Join(c.problems...); err != nil {
		return nil, err
	}
	return channel.Stream(objects, showSecrets)
}

func (c *compiler) chooseOffline(e *entry) *channel.Entry {
	entries := e.Want.(*addon.Addon).Entries
	var version semver.Version
	if slices.ContainsFunc(entries, func(entry channel.Entry) bool { return entry.KubernetesVersion != "" }) {
		var err error
		if c.spec.Cluster != nil {
			version, err = semver.ParseTolerant(c.spec.Cluster.KubernetesVersion)
		}
		if c.spec.Cluster == nil || err != nil {
			c.fail(e.at.Errorf("the manifest of %s depends on the Kubernetes version: set cluster.kubernetesVersion", e.ID.Name()))
			return nil
		}
	}
	return channel.Choose(entries, version)
}
