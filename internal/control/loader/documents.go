package loader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/fleet"
	"nodectl/internal/remote/fetch"
	"nodectl/state"
)

// read chooses the inputs, and returns the documents of every source. Local ones are left unread.
func (l *Loader) read(ctx context.Context, fold *state.Fold, isNewMachine bool) (*Inputs, []document, error) {
	in, err := l.chooseInputs(ctx, fold)
	if err != nil {
		return nil, nil, err
	}
	problems := []error{l.readFleet(ctx, in, isNewMachine)}
	var documents []document
	for _, source := range in.Sources {
		read, err := l.documentsIn(ctx, in, source)
		documents = append(documents, read...)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, nil, err
	}
	return in, documents, l.checkTrust(ctx, in, fold.InForce.Spec)
}

func (l *Loader) documentsIn(ctx context.Context, in *Inputs, source string) ([]document, error) {
	if source != stdinSource && !isURL(source) && l.localBundle(source) == nil {
		return l.listLocal(ctx, source)
	}
	inputs, err := l.readSource(ctx, in, source)
	return documentsOf(inputs), err
}

func (l *Loader) readSource(ctx context.Context, in *Inputs, source string) ([]spec.Input, error) {
	name := withoutCredentials(source)
	switch {
	case source == stdinSource && bundle.Recognise(in.Stdin):
		return l.takeBundle(in, "<stdin>", io.NewSectionReader(bytes.NewReader(in.Stdin), 0, int64(len(in.Stdin))))
	case source == stdinSource:
		return []spec.Input{{Name: "<stdin>", Base: in.StdinBase, Data: in.Stdin}}, nil
	case !fetch.IsRemote(source):
		return l.readLocal(ctx, in, source)
	case l.env.NoNetwork:
		return nil, fmt.Errorf("cannot read %s, since validate uses no network: download it, or use `nodectl plan`", name)
	case fleet.IsSource(source):
		return l.readShared(ctx, in, source)
	}
	return l.readURL(ctx, in, source)
}

// readLocal reads a bundle's path, or a file:// URL.
func (l *Loader) readLocal(ctx context.Context, in *Inputs, source string) ([]spec.Input, error) {
	name := withoutCredentials(source)
	if packed := l.localBundle(strings.TrimPrefix(source, "file://")); packed != nil {
		return l.takeBundle(in, name, packed)
	}
	data, err := l.env.Parts.Fetch.Read(ctx, source, spec.MaxSize)
	return []spec.Input{{Name: name, Base: name[:strings.LastIndex(name, "/")+1], Data: data}}, err
}
