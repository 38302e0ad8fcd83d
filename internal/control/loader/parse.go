package loader

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"nodectl/internal/config/jinja"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/fleet"
	"nodectl/internal/node/facts"
)

// parsed is a spec before its models are expanded, with what it has asked about the node.
type parsed struct {
	spec  *spec.Merged
	facts map[string]string
	// labels is nil unless a `when` has used them.
	labels map[string]string
}

func (l *Loader) parse(ctx context.Context, in *Inputs, documents []document) (*parsed, error) {
	inputs := make([]spec.Input, len(documents))
	for i := range documents {
		// Only the names of the documents are needed after this.
		inputs[i], documents[i].Data = documents[i].Input, nil
	}
	inputs, err := l.unpacked(ctx, inputs)
	if err != nil {
		return nil, err
	}
	varsFiles, err := l.decryptVarsFiles(in)
	if err != nil {
		return nil, err
	}
	e, result := l.env, &parsed{facts: map[string]string{}}
	s, warnings, err := readDocuments(inputs, spec.Options{
		Set: in.Set, SecretNames: in.SecretNames, VarsFiles: varsFiles,
		Download: func(url string) ([]byte, error) { return e.Parts.Fetch.Read(ctx, url, spec.MaxSize) },
		Template: l.templateReader(ctx),
		Fact: func(name string) (string, error) {
			value, err := l.fact(name)
			if err == nil {
				result.facts[name] = value
			}
			return value, err
		},
		Labels: sync.OnceValues(func() (_ map[string]string, err error) {
			result.labels, err = l.labels(ctx)
			return result.labels, err
		}),
	})
	for _, warning := range warnings {
		e.Diagnostics.Warn(warning)
	}
	if err != nil {
		return nil, err
	}
	if result.spec = s; s.ReadsFiles() {
		e.Diagnostics.MarkVolatile()
	}
	return result, nil
}

// templateReader reads each template once, so that all entries see the same text.
func (l *Loader) templateReader(ctx context.Context) func(string) ([]byte, error) {
	readers := map[string]func() ([]byte, error){}
	return func(location string) ([]byte, error) {
		if readers[location] == nil {
			readers[location] = sync.OnceValues(func() ([]byte, error) { return l.env.Parts.Fetch.ReadNoted(ctx, location, jinja.MaxSize) })
		}
		return readers[location]()
	}
}

func (l *Loader) fact(name string) (string, error) {
	switch {
	case l.env.Offline():
		return facts.Offline(l.env.Root, name)
	case l.withoutNode:
		return "", fmt.Errorf("this command looks at no node: give --set %s=VALUE, or put it in a --vars file", name)
	}
	return facts.Live(name)
}

// labels never returns nil without an error.
func (l *Loader) labels(ctx context.Context) (map[string]string, error) {
	e := l.env
	switch {
	case e.NoNetwork || l.withoutNode:
		e.Diagnostics.Warn("this command asks no cluster, so `when` sees a Node without labels")
		return map[string]string{}, nil
	case l.Fleet == nil:
		return nil, errors.New("labels are known only in a fleet, with a spec from k8s://NAMESPACE/SECRET; use vars here")
	}
	return fleet.LabelsOf(ctx, e.FleetClient(e.Parts.Host.Kubeconfig), e.Parts.Host.NodeName)
}
