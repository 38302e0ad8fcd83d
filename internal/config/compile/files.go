package compile

import (
	"context"
	"errors"

	"nodectl/internal/config/spec"
	"nodectl/internal/node/pki"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/content"
	"nodectl/internal/storage/nocopy"
	"nodectl/tasks"
	"nodectl/tasks/file"
	"nodectl/tasks/image"
)

func (c *compiler) files(ctx context.Context) {
	var trees []*tree
	digests := c.addInlineContent()
	for i := range c.spec.Files {
		f := &c.spec.Files[i]
		if f.Glob {
			c.addGlob(f)
			continue
		}
		e := c.addFileOrShareFolder(f, digests[i])
		switch {
		case len(f.Source) == 0 && f.Asset == "" && f.Image == "":
		case f.Type != string(rootfs.Directory):
			var err error
			fileOf(e).Digest, err = c.fetchFile(ctx, f)
			c.failSource(f, err)
		case c.byID[e.ID] == e:
			trees = append(trees, &tree{declared: f, own: unlistedFolder(f), root: e})
		}
	}
	// Trees come last, so that their members give way to what is declared.
	c.addTrees(ctx, trees)
	for i := range c.spec.Files {
		if f := &c.spec.Files[i]; f.Purge {
			c.addPurge(f)
		}
	}
}

// addInlineContent uses all cores for what addFile would do file by file. It answers in the order of the files.
func (c *compiler) addInlineContent() []content.Digest {
	return c.host.Content.AddAll(len(c.spec.Files), func(i int) (content.Digest, []byte) {
		f := &c.spec.Files[i]
		if f.Content == nil {
			return "", nil
		}
		return f.ContentDigest(), nocopy.Bytes(*f.Content)
	})
}

// addFileOrShareFolder lets several entries name one folder, as trees that merge do.
func (c *compiler) addFileOrShareFolder(f *spec.File, digest content.Digest) *entry {
	if f.Type == string(rootfs.Directory) {
		if first := c.byID[file.ID(f.Path)]; first != nil && fileOf(first).Type == rootfs.Directory {
			c.shareFolder(first, unlistedFolder(f))
			return first
		}
	}
	return c.addFileWith(f, digest)
}

// unlistedFolder returns the entry that addFile would make of a folder, without adding it to the spec's tasks.
func unlistedFolder(f *spec.File) *entry {
	scratch := &compiler{byID: map[tasks.ID]*entry{}}
	return scratch.addFile(*f)
}

// addFile declares one file, folder or symlink whose content, if any, is inline.
// Other sections use it for the files that are parts of their tasks.
func (c *compiler) addFile(f spec.File) *entry {
	if f.Content == nil {
		return c.addFileWith(&f, "")
	}
	return c.addFileWith(&f, c.host.Content.Add(nocopy.Bytes(*f.Content)))
}

// addFileWith is addFile where the store has the inline content already.
func (c *compiler) addFileWith(f *spec.File, digest content.Digest) *entry {
	want := &file.Desired{
		Type: typeOf(f.Type), Digest: digest, Target: f.Target, Mode: (*uint32)(f.Mode), Owner: f.Owner, Group: f.Group,
		Validate: f.Validate, Unless: f.Creates, IfExists: f.IfExists, Replace: f.Replace, InPlace: f.InPlace, Secrecy: secrecyOf(f.Secret),
	}
	if f.IfMissing {
		want.Unless = f.Path
	}
	if f.IfMissing && f.Creates != "" {
		c.fail(f.At.Of("creates").Errorf("ifMissing and creates are given together; keep one"))
	}
	e := c.add(f.At, file.ID(f.Path), want)
	e.link(f.Entry, want.Type == rootfs.Absent || want.Unless != "")
	e.trigger(f.Triggers)
	e.writes, want.Keep = []string{f.Path}, e.Keep
	if f.Owner+f.Group != "" {
		e.owners = []string{f.Owner, f.Group}
	}
	if len(f.Validate) > 0 {
		e.reads = f.Validate[:1:1]
	}
	for _, command := range f.OnChange {
		want.OnChange, e.paysWith = append(want.OnChange, command), append(e.paysWith, command[:min(1, len(command))]...)
	}
	return e
}

func secrecyOf(secret *bool) tasks.Secrecy {
	switch {
	case secret == nil:
		return ""
	case *secret:
		return tasks.Secret
	}
	return tasks.Public
}

// fileOf returns nil for an entry of another kind.
func fileOf(e *entry) *file.Desired {
	want, _ := e.Want.(*file.Desired)
	return want
}

func typeOf(declared string) rootfs.Type {
	switch declared {
	case "":
		return rootfs.File
	case "absent":
		return rootfs.Absent
	}
	return rootfs.Type(declared)
}

// sourceOf lets `ca` name a file that the same spec writes, and that is not on the node yet.
func (c *compiler) sourceOf(f *spec.File) fetch.Source {
	source := f.AsSource()
	if source.CA == "" {
		return source
	}
	for _, declared := range c.spec.Files {
		switch {
		case declared.Path != f.CA:
		case declared.Content != nil && pki.IsPEM(*declared.Content):
			source.CA = *declared.Content
		case len(declared.Source) == 1 && !fetch.IsRemote(declared.Source[0]) && declared.Member == "" && !declared.Decompress:
			source.CA = declared.Source[0]
		}
	}
	return source
}

func (c *compiler) fetchFile(ctx context.Context, f *spec.File) (content.Digest, error) {
	switch {
	case f.Decrypt:
		return "", errors.New("decrypt needs a key, which only the nodectl command reads")
	case f.Asset != "":
		found, err := c.fetch.Asset(ctx, c.spec.AssetSources(), f.Asset)
		return found.Digest, err
	case f.Image != "":
		reference, err := image.ParseReference(f.Image)
		if err != nil {
			return "", err
		}
		return c.fetch.ImageFile(ctx, string(reference), f.Member, c.sourceOf(f))
	case f.Member != "":
		found, err := c.fetch.Member(ctx, c.sourceOf(f), f.Member)
		return found.Digest, err
	}
	return c.fetch.File(ctx, c.sourceOf(f))
}

// failSource reports an error, unless it only says that the command uses no network.
func (c *compiler) failSource(f *spec.File, err error) {
	if err == nil || errors.Is(err, fetch.ErrNoNetwork) {
		return
	}
	key := "source"
	if f.Asset != "" {
		key = "asset"
	} else if f.Image != "" {
		key = "image"
	}
	c.fail(f.At.Of(key).Errorf("%s: %w", f.Path, err))
}
