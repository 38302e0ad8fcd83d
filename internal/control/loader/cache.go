package loader

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"nodectl/internal/control/env"
	"nodectl/internal/remote/fetch"
	"nodectl/internal/storage/cachefile"
	"nodectl/state"
)

// cacheEntry says that certain documents compiled to a certain stored spec, and what else
// that depended on. It saves the parsing. The run still looks at the whole node.
type cacheEntry struct {
	Key      string            `json:"key"`
	Facts    map[string]string `json:"facts,omitempty"`
	Labels   map[string]string `json:"labels,omitzero"`
	Locals   []fetch.Local     `json:"locals,omitempty"`
	Spec     state.Spec        `json:"spec"`
	Settings Settings          `json:"settings"`
	Warnings []string          `json:"warnings,omitempty"`
}

func (l *Loader) cachePath() string { return filepath.Join(l.env.Parts.Host.CacheDir, "spec.json") }

// programStamp is empty if it cannot be had.
func programStamp(e *env.Env) string {
	if cachefile.Program() == "" {
		return ""
	}
	return fmt.Sprintf("%q %s", e.Actor.Version, cachefile.Program())
}

func cacheKey(e *env.Env, in *Inputs, documents []document) string {
	program := programStamp(e)
	if program == "" {
		return ""
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%s %q\n", program, e.Root)
	fmt.Fprintf(hash, "%q %q %q %q %q\n", in.Sources, in.Set, in.SecretNames, in.Kubeconfig, in.NodeName)
	fmt.Fprintf(hash, "%q %q\n", in.Identity, in.Trust)
	for _, file := range in.VarsFiles {
		fmt.Fprintf(hash, "%q %t %d\n", file.Path, file.IsPipe, len(file.Data))
		hash.Write(file.Data)
	}
	for i := range documents {
		fmt.Fprintf(hash, "%q %q %s\n", documents[i].Name, documents[i].Base, documents[i].digest)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// fromCache returns nil unless the documents are certain to give the spec in force.
func (l *Loader) fromCache(ctx context.Context, key string, in *Inputs, inForce state.Spec) *Loaded {
	if l.env.Rehash || key == "" {
		return nil
	}
	var entry cacheEntry
	if json.Unmarshal(cachefile.Read(l.cachePath()), &entry) != nil {
		return nil
	}
	if entry.Key != key || !entry.Spec.Same(inForce) || entry.Spec.Inputs != inForce.Inputs {
		return nil
	}
	for name, then := range entry.Facts {
		if now, err := l.fact(name); err != nil || now != then {
			return nil
		}
	}
	if entry.Labels != nil {
		if now, err := l.labels(ctx); err != nil || !maps.Equal(now, entry.Labels) {
			return nil
		}
	}
	if !l.env.Parts.Fetch.Unchanged(ctx, entry.Locals) {
		return nil
	}
	in.Settings = entry.Settings
	return &Loaded{Spec: entry.Spec, Inputs: in, Warnings: entry.Warnings, locals: entry.Locals}
}

// SaveCaches keeps what will speed the next load up. The caller holds the run lock.
func (l *Loader) SaveCaches(loaded *Loaded, inForce state.Spec, runFailed bool) error {
	cameFromCache := loaded.Goal == nil
	switch {
	case cameFromCache && runFailed:
		// The sources may have content that the store has lost, so the next run reads them.
		return os.Remove(l.cachePath())
	case cameFromCache:
		return nil
	}
	if err := errors.Join(l.env.Parts.Fetch.SaveCache(), loaded.SaveParsed()); err != nil || loaded.cacheEntry == nil || !inForce.Same(loaded.Spec) {
		return err
	}
	data, err := json.Marshal(loaded.cacheEntry)
	if err != nil {
		return err
	}
	return cachefile.Write(l.cachePath(), data)
}
