package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"nodectl/internal/config/spec"
	"nodectl/internal/remote/fetch"
	"nodectl/state"
)

// shortcut says that certain documents gave a certain stored spec, and all else
// that this depended on. It spares the parsing, and never the look at the node.
type shortcut struct {
	Key      string            `json:"key"`
	Facts    map[string]string `json:"facts,omitempty"`
	Locals   []fetch.Local     `json:"locals,omitempty"`
	Spec     state.Spec        `json:"spec"`
	Settings settings          `json:"settings"`
	Warnings []string          `json:"warnings,omitempty"`
}

func (e *Engine) shortcutPath() string { return filepath.Join(e.parts.Host.CacheDir, "spec.json") }

// shortcutKey covers the program too: another build may read the same bytes differently.
func (e *Engine) shortcutKey(in *inputs, documents []spec.Input) string {
	program, err := os.Stat("/proc/self/exe")
	if err != nil {
		return ""
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %d %q\n", e.options.Actor.Version, program.Size(), program.ModTime().UnixNano(), e.options.Root)
	fmt.Fprintf(hash, "%q %q %q %q\n", in.Sources, in.Set, in.Kubeconfig, in.NodeName)
	for _, document := range documents {
		fmt.Fprintf(hash, "%q %q %d\n", document.Name, document.Base, len(document.Data))
		hash.Write(document.Data)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// takeShortcut returns nil unless the documents are certain to give the spec in force.
func (e *Engine) takeShortcut(ctx context.Context, key string, inForce state.Spec) *shortcut {
	var known shortcut
	if e.options.Rehash || key == "" || !readJSON(e.shortcutPath(), &known) ||
		known.Key != key || !known.Spec.Same(inForce) || known.Spec.Inputs != inForce.Inputs {
		return nil
	}
	for name, value := range known.Facts {
		if now, err := e.fact(name); err != nil || now != value {
			return nil
		}
	}
	if !e.parts.Fetch.Unchanged(ctx, known.Locals) {
		return nil
	}
	return &known
}

// readJSON reports whether a file that is only an aid could be read.
func readJSON[T any](path string, into *T) bool {
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, into) == nil
}

// writeJSON replaces such a file. It is not synced: a reader copes with its loss.
func writeJSON[T any](path string, value *T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replaceFile(path, data, 0o600)
}

func replaceFile(path string, data []byte, mode os.FileMode) error {
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	// The metrics folder may be another user's, so nothing that is found there is written through.
	_ = os.Remove(temp)
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}
