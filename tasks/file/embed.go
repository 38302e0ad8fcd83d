package file

import (
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"strings"

	"nodectl/internal/storage/content"
	"nodectl/tasks"
)

// Embedding makes a file's content out of other files of the node, as a kubeconfig holds its certificate.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Embedding struct {
	// Text has a NUL for each of Paths, whose content goes there in base64.
	Text  content.Digest `json:"text"`
	Paths []string       `json:"paths"`
}

// embed returns no digest while one of the files is missing.
func (k *kind) embed(ctx context.Context, e *Embedding) (content.Digest, error) {
	template, err := k.host.Content.Read(ctx, e.Text, 1<<20)
	if err != nil {
		return "", err
	}
	text := string(template)
	for _, path := range e.Paths {
		data, err := k.fs.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		text = strings.Replace(text, "\x00", base64.StdEncoding.EncodeToString(data), 1)
	}
	return k.host.Content.Add([]byte(text)), nil
}

// diffEmbedding is the diff of a file with the content that Observe has put together.
func (d *Desired) diffEmbedding(s tasks.Situation, now *state) (tasks.Change, error) {
	sourcesChange := false
	for _, up := range s.Upstream {
		sourcesChange = sourcesChange || up.ID.Kind() != kindName
	}
	switch {
	case sourcesChange && !s.Final && now.Exists():
		return tasks.Change{Action: tasks.Update, Reason: "what it holds is written first", Deferred: true}, nil
	case sourcesChange && !s.Final:
		return tasks.Change{Action: tasks.Create, Reason: "it does not exist", Deferred: true}, nil
	case now.around.embedded == "" && s.Offline:
		return tasks.Change{Skipped: []tasks.Skip{{Action: tasks.Create, Reason: "what it holds is not written under --root"}}}, nil
	case now.around.embedded == "":
		return tasks.Change{}, errors.New("a file that it is made from is missing: " + strings.Join(d.Embeds.Paths, ", "))
	}
	plain := *d
	plain.Embeds, plain.Digest = nil, now.around.embedded
	return plain.Diff(s)
}
