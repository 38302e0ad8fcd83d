package fetch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"runtime"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"

	"nodectl/internal/storage/content"
)

// ImageFile returns the digest of one file of a container image, and offers it to the content store. Of the
// source it takes the checksums and the CA. The cache keeps the file, so a tag that moves later is not followed.
func (f *Fetcher) ImageFile(ctx context.Context, reference, name string, source Source) (content.Digest, error) {
	o := origin{name: name + " in " + reference}
	var err error
	if o.sums, err = checksumsOf(source, o.name); err != nil {
		return "", err
	}
	access, err := accessOf(source)
	if err != nil {
		return "", err
	}
	o.remote = []location{{name: o.name, open: func(ctx context.Context) (io.ReadCloser, error) {
		if f.host.NoNetwork {
			return nil, ErrNoNetwork
		}
		image, err := f.openImage(ctx, reference, access)
		if err != nil {
			return nil, err
		}
		defer image.close()
		return image.openFile(ctx, name)
	}}}
	a, err := f.indexed(ctx, o, content.Sum(fmt.Appendf(nil, "%s %s %s", o.name, runtime.GOARCH, cacheKey(o, true))), true)
	if err != nil {
		return "", err
	}
	entry, err := a.member(singleMember)
	return entry.Digest, err
}

// image is a container image whose layers are downloaded as they are needed.
type image struct {
	repository *remote.Repository
	layers     []ocispec.Descriptor
	downloaded map[int]*os.File
}

// openImage signs in as `docker login` has left it in ~/.docker/config.json, or else as nobody.
func (f *Fetcher) openImage(ctx context.Context, reference string, access access) (*image, error) {
	repository, err := remote.NewRepository(reference)
	if err != nil {
		return nil, err
	}
	client := &auth.Client{Client: &http.Client{Transport: retry.NewTransport(access.transport(f.transport()))}, Cache: auth.NewCache()}
	if store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil {
		client.Credential = credentials.Credential(store)
	}
	// Like the kubelet, nodectl speaks plain HTTP to a registry on the node itself.
	onLoopback := isPrivateChannel(&url.URL{Host: repository.Reference.Registry})
	repository.Client, repository.PlainHTTP = client, onLoopback && len(access.cas) == 0

	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	options := oras.DefaultFetchBytesOptions
	options.TargetPlatform = &ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH}
	_, data, err := oras.FetchBytes(ctx, repository, repository.Reference.Reference, options)
	if err != nil {
		return nil, transportError(err)
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil || len(manifest.Layers) == 0 {
		return nil, errors.New("the registry's answer is not an image's manifest")
	}
	return &image{repository: repository, layers: manifest.Layers, downloaded: map[int]*os.File{}}, nil
}

// layer returns a layer once it has been checked against its digest.
func (i *image) layer(ctx context.Context, n int) (*io.SectionReader, error) {
	descriptor := i.layers[n]
	if i.downloaded[n] == nil {
		ctx, cancel := context.WithTimeout(ctx, layerTimeout)
		defer cancel()
		if err := descriptor.Digest.Validate(); err != nil {
			return nil, err
		}
		body, err := i.repository.Fetch(ctx, descriptor)
		if err != nil {
			return nil, transportError(err)
		}
		defer body.Close()
		if i.downloaded[n], err = scratchFile(); err != nil {
			return nil, err
		}
		verifier := descriptor.Digest.Verifier()
		if _, err := content.Copy(io.MultiWriter(i.downloaded[n], verifier), bounded(ctx, io.LimitReader(body, descriptor.Size), maxFileSize)); err != nil {
			return nil, err
		}
		if !verifier.Verified() {
			return nil, fmt.Errorf("the layer %s does not match its digest", descriptor.Digest)
		}
	}
	return io.NewSectionReader(i.downloaded[n], 0, descriptor.Size), nil
}

func (i *image) close() {
	for _, file := range i.downloaded {
		_ = file.Close() // It was only a copy.
	}
}
