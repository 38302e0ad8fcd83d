package compile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/content"
)

// imageArchive returns an archive and the names of the images in it. It may be a file that the spec writes.
func (c *compiler) imageArchive(ctx context.Context, declared spec.Image) (content.Digest, []string, error) {
	source := fetch.Source{Mirrors: []string{declared.Archive}, SHA256: declared.SHA256}
	if i := slices.IndexFunc(c.spec.Files, func(f spec.File) bool { return f.Path == declared.Archive && len(f.Source) > 0 && f.Member == "" }); i >= 0 {
		source = c.sourceOf(&c.spec.Files[i])
		source.Decompress = false
	}
	var index ocispec.Index
	var dockerManifest []struct{ RepoTags []string }
	ociErr := c.readMember(ctx, source, "index.json", func(data []byte) error { return json.Unmarshal(data, &index) })
	dockerErr := c.readMember(ctx, source, "manifest.json", func(data []byte) error { return json.Unmarshal(data, &dockerManifest) })
	var names []string
	for _, image := range dockerManifest {
		names = append(names, image.RepoTags...)
	}
	for _, manifest := range index.Manifests {
		if name := manifest.Annotations["io.containerd.image.name"]; name != "" {
			names = append(names, name)
		} else if name = manifest.Annotations[ocispec.AnnotationRefName]; strings.Contains(name, "/") {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		if ociErr != nil && dockerErr != nil {
			return "", nil, ociErr
		}
		return "", nil, errors.New("no image in it has a name; export it by its name and tag, not by its ID")
	}
	digest, err := c.fetch.File(ctx, source)
	return digest, names, err
}

func (c *compiler) readMember(ctx context.Context, source fetch.Source, name string, use func([]byte) error) error {
	member, err := c.fetch.Member(ctx, source, name)
	if err != nil {
		return err
	}
	data, err := c.host.Content.Read(ctx, member.Digest, 16<<20)
	return cmp.Or(err, use(data))
}
