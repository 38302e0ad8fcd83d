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

// read chooses the inputs, and reads the documents of every source.
func (l *Loader) read(ctx context.Context, fold *state.Fold) (*Inputs, []spec.Input, error) {
	in, err := l.chooseInputs(ctx, fold)
	if err != nil {
		return nil, nil, err
	}
	shared, err := l.readFleet(ctx, in)
	problems := []error{err}
	var documents []spec.Input
	for _, source := range in.Sources {
		read, err := l.readSource(ctx, in, shared, source)
		documents = append(documents, read...)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, nil, err
	}
	return in, documents, l.checkTrust(ctx, in, fold.InForce.Spec)
}

// readFleet reads the k8s:// sources together, since they have one revision.
func (l *Loader) readFleet(ctx context.Context, in *Inputs) (shared *fleet.Spec, err error) {
	e := l.env
	l.Fleet, err = fleet.NameOf(in.Sources)
	if l.Fleet == nil || e.NoNetwork {
		return &fleet.Spec{}, err
	}
	shared, err = fleet.NewSource(e.FleetClient(e.Parts.Host.Kubeconfig), l.Fleet).Read(ctx)
	if err != nil {
		return &fleet.Spec{}, err
	}
	in.Revision, l.Revision = shared.Revision, shared.Revision
	for _, warning := range shared.Warnings {
		e.Diagnostics.Warn(warning)
	}
	return shared, nil
}

func (l *Loader) readSource(ctx context.Context, in *Inputs, shared *fleet.Spec, source string) ([]spec.Input, error) {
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
		return shared.Documents[source], nil
	}
	return l.readURL(ctx, in, source)
}

// readLocal reads a path or a file:// URL.
func (l *Loader) readLocal(ctx context.Context, in *Inputs, source string) ([]spec.Input, error) {
	name := withoutCredentials(source)
	if packed := l.localBundle(strings.TrimPrefix(source, "file://")); packed != nil {
		return l.takeBundle(in, name, packed)
	}
	if !isURL(source) {
		return spec.ReadPath(source)
	}
	data, err := l.env.Parts.Fetch.Read(ctx, source, spec.MaxSize)
	return []spec.Input{{Name: name, Base: name[:strings.LastIndex(name, "/")+1], Data: data}}, err
}
