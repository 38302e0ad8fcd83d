package revisions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/fleet"
	"nodectl/internal/storage/content"
)

const (
	// secretRoom is what one Secret is given to hold. Kubernetes allows 1 MiB.
	secretRoom = 900 << 10
	// largest keeps twenty revisions well within what etcd holds by default.
	largest   = 32 << 20
	bundleKey = "spec.bundle"
)

// packed is a spec as Secrets hold it.
type packed struct {
	// data is that of the fleet's Secret.
	data map[string][]byte
	// bundle is nil unless it is too large for data, which then describes its parts.
	bundle   []byte
	warnings []string
}

// pack keeps small documents that name no other file as they are, so that kubectl and older nodes can read them. All else is bundled.
func pack(ctx context.Context, paths []string) (*packed, error) {
	var documents []spec.Input
	for _, path := range paths {
		read, err := spec.ReadPath(path)
		if err != nil {
			return nil, err
		}
		documents = append(documents, read...)
	}
	isBundle := func(document spec.Input) bool { return bundle.Recognise(document.Data) }
	if slices.ContainsFunc(documents, isBundle) {
		if len(documents) > 1 {
			return nil, errors.New("a bundle is pushed alone: pack the other files into it")
		}
		return packBundle(documents[0].Data)
	}
	references, err := compile.Format().References(documents)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, document := range documents {
		size += len(document.Data)
	}
	if len(references) == 0 && size <= secretRoom {
		return &packed{data: keyed(documents)}, nil
	}
	var whole bytes.Buffer
	summary, err := bundle.Write(ctx, &whole, documents, nil)
	if err != nil {
		return nil, err
	}
	p, err := packBundle(whole.Bytes())
	if err == nil {
		p.warnings = summary.Warnings
	}
	return p, err
}

// keyed names documents after their files, unless nodes would then pass one over or read them in another order.
func keyed(documents []spec.Input) map[string][]byte {
	keys, fit := make([]string, len(documents)), true
	for i, document := range documents {
		keys[i] = filepath.Base(document.Name)
		fit = fit && spec.IsFileName(keys[i]) && len(validation.IsConfigMapKey(keys[i])) == 0 && (i == 0 || keys[i-1] < keys[i])
	}
	data := map[string][]byte{}
	for i, document := range documents {
		if !fit {
			keys[i] = fmt.Sprintf("%04d.yaml", i+1)
		}
		data[keys[i]] = document.Data
	}
	return data
}

func packBundle(whole []byte) (*packed, error) {
	switch {
	case len(whole) <= secretRoom:
		return &packed{data: map[string][]byte{bundleKey: whole}}, nil
	case len(whole) > largest:
		return nil, fmt.Errorf("the spec packs to %d MiB, and a cluster is given at most %d: serve its large files from a URL", len(whole)>>20, largest>>20)
	}
	described, err := json.Marshal(fleet.Parts{SHA256: string(content.Sum(whole)), Count: (len(whole) + secretRoom - 1) / secretRoom})
	return &packed{data: map[string][]byte{fleet.PartsKey: described}, bundle: whole}, err
}

// partsOf returns nil unless a Secret's data describes parts.
func partsOf(data map[string][]byte) *fleet.Parts {
	var parts fleet.Parts
	if json.Unmarshal(data[fleet.PartsKey], &parts) != nil {
		return nil
	}
	return &parts
}

// unpack writes a spec into a new folder, and returns what -f would take for it.
func (p *packed) unpack(folder string, documents []spec.Input) (source string, err error) {
	if err := os.Mkdir(folder, 0o700); err != nil {
		return "", err
	}
	whole := p.bundle
	if len(documents) == 1 && bundle.Recognise(documents[0].Data) {
		whole = documents[0].Data
	}
	if whole != nil {
		source = filepath.Join(folder, bundleKey)
		return source, os.WriteFile(source, whole, 0o600)
	}
	for _, document := range documents {
		name := filepath.Base(document.Name)
		if !spec.IsFileName(name) {
			name = "key-" + name + ".yaml"
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), document.Data, 0o600))
	}
	return folder, err
}
