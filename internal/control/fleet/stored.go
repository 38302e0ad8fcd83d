package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"nodectl/internal/config/spec"
)

// This file is the nodes' side of what `fleet push` stores beside a fleet's Secret. The names are a released format.

const (
	// PartsKey is the only key of a Secret whose spec is too large for it. It holds Parts.
	PartsKey = "bundle.parts"
	// PartKey is the only key of a part's Secret.
	PartKey = "part"
	// RollbackAnnotation on a Secret names the revision that `fleet rollback` put there.
	RollbackAnnotation = "nodectl/rolled-back-to"
)

// Parts describe a bundle that is spread over several Secrets.
type Parts struct {
	SHA256 string `json:"sha256"`
	Count  int    `json:"count"`
}

// PartsIn returns nil unless a Secret's documents stand for a bundle in parts.
func PartsIn(documents []spec.Input) *Parts {
	var parts Parts
	if len(documents) != 1 || documents[0].Name != documents[0].Base+PartsKey || json.Unmarshal(documents[0].Data, &parts) != nil {
		return nil
	}
	return &parts
}

// SecretOf names the Secret of one part.
func (p Parts) SecretOf(secret string, part int) string {
	return fmt.Sprintf("%s-part-%.16s-%d", secret, p.SHA256, part)
}

// CopyOf names the Secret that keeps a revision.
func CopyOf(secret, revision string) string { return fmt.Sprintf("%s-rev-%.16s", secret, revision) }

// ReadCopy returns an earlier revision, or nil if no sound copy of it can be read.
func (s SecretSource) ReadCopy(ctx context.Context, revision string) *Spec {
	if len(s.name) != 1 {
		return nil
	}
	copied, err := s.readFrom(ctx, Name{{s.name[0].namespace, CopyOf(s.name[0].name, revision)}})
	if err != nil || copied.Revision != revision {
		return nil
	}
	return copied
}

// WriteParts writes out the bundle that one of the sources stands for. The caller checks its hash.
func (s SecretSource) WriteParts(ctx context.Context, w io.Writer, source string, parts Parts) error {
	name, err := ParseName(source)
	for i := 0; err == nil && i < parts.Count; i++ {
		var part *Secret
		if part, err = s.get(ctx, secretName{name[0].namespace, parts.SecretOf(name[0].name, i)}); err == nil {
			_, err = w.Write(part.Data[PartKey])
		}
	}
	return err
}
