package revisions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nodectl/internal/control/fleet"
	"nodectl/internal/remote/kube"
)

const (
	historyKey = "history.json"
	// entryAnnotation on the fleet's Secret has the entry that wrote it, in case the history was not written next.
	entryAnnotation = "nodectl/entry"
	// ownerLabel marks the Secrets that nodectl may delete.
	ownerLabel = "nodectl/kept-for-fleet"
	// lastApplied would make `kubectl apply` merge with keys that are gone.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// store is a fleet's Secrets at one moment.
type store struct {
	client          *kube.Client
	name            fleet.Name
	namespace, main string

	// current is nil before the first push, and log before the first entry.
	current, log *fleet.Secret
	// history ends with the current revision, even if that is not recorded yet.
	history  history
	standing fleet.Standing
}

func open(ctx context.Context, client *kube.Client, name fleet.Name) (s *store, err error) {
	s = &store{client: client, name: name}
	var only bool
	if s.namespace, s.main, only = name.Secret(); !only {
		return nil, errors.New("each Secret has a history of its own: name one k8s://NAMESPACE/SECRET")
	}
	if s.current, err = s.get(ctx, s.main); err != nil {
		return nil, err
	}
	if s.log, err = s.get(ctx, s.main+"-history"); err != nil {
		return nil, err
	}
	if s.log != nil && json.Unmarshal(s.log.Data[historyKey], &s.history) != nil {
		return nil, fmt.Errorf("the Secret %s/%s is not a history that nodectl can read; move it away to start a new one", s.namespace, s.log.Name)
	}
	if s.current != nil && len(s.current.Data) > 0 && s.revisionOf(s.current) != s.history.last().Revision {
		s.history = s.history.with(s.entryOfCurrent())
	}
	s.standing, err = fleet.StandingOf(ctx, client, name)
	return s, err
}

func (s *store) revisionOf(secret *fleet.Secret) string { return s.name.SpecIn(secret).Revision }

// entryOfCurrent describes a Secret that the history does not end with.
func (s *store) entryOfCurrent() (e entry) {
	revision := s.revisionOf(s.current)
	if json.Unmarshal([]byte(s.current.Annotations[entryAnnotation]), &e) == nil && e.Revision == revision {
		return e
	}
	e = entry{Revision: revision, Time: s.current.CreationTimestamp.UTC()}
	for _, writer := range s.current.ManagedFields {
		if writer.Time != nil && writer.Time.After(e.Time) {
			e.Time = writer.Time.UTC()
		}
	}
	return e
}

// get returns nil if there is no such Secret.
func (s *store) get(ctx context.Context, name string) (*fleet.Secret, error) {
	object, err := s.client.Get(ctx, kube.Secrets, s.namespace, name)
	if object == nil {
		return nil, err
	}
	secret := &fleet.Secret{}
	return secret, kube.Decode(object, secret)
}

func (s *store) newSecret(name string) *fleet.Secret {
	return &fleet.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: kube.Secrets.APIVersion(), Kind: kube.Secrets.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name},
	}
}

// put creates a Secret, or replaces one that has not changed since it was read.
func (s *store) put(ctx context.Context, secret *fleet.Secret) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	if err == nil && secret.ResourceVersion == "" {
		_, err = s.client.Create(ctx, kube.Secrets, &kube.Object{Object: fields})
	} else if err == nil {
		_, err = s.client.Update(ctx, kube.Secrets, &kube.Object{Object: fields})
	}
	if err != nil {
		return fmt.Errorf("cannot write the Secret %s/%s: %w", s.namespace, secret.Name, err)
	}
	return nil
}

// putImmutable writes a Secret that is named after its content, and so may be there already.
func (s *store) putImmutable(ctx context.Context, name string, data map[string][]byte) error {
	secret := s.newSecret(name)
	secret.Labels, secret.Immutable, secret.Data = map[string]string{ownerLabel: "true"}, true, data
	if err := s.put(ctx, secret); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// keep stores a copy of a revision, with its parts.
func (s *store) keep(ctx context.Context, p *packed) error {
	for i, part := range slices.Collect(slices.Chunk(p.bundle, secretRoom)) {
		if err := s.putImmutable(ctx, partsOf(p.data).SecretOf(s.main, i), map[string][]byte{fleet.PartKey: part}); err != nil {
			return err
		}
	}
	return s.putImmutable(ctx, fleet.CopyOf(s.main, s.revisionOf(&fleet.Secret{Data: p.data})), p.data)
}

// whole adds the parts to what a Secret holds.
func (s *store) whole(ctx context.Context, secret *fleet.Secret) (*packed, error) {
	parts := partsOf(secret.Data)
	if parts == nil {
		return &packed{data: secret.Data}, nil
	}
	var joined bytes.Buffer
	err := fleet.NewSource(s.client, s.name).WriteParts(ctx, &joined, s.name.String(), *parts)
	return &packed{data: secret.Data, bundle: joined.Bytes()}, err
}

// replace makes a revision the fleet's. All that a node may need is written before the one request that does so.
func (s *store) replace(ctx context.Context, p *packed, e entry) error {
	main := s.newSecret(s.main)
	if s.current != nil {
		main = new(*s.current)
	}
	if len(main.Data) > 0 {
		// It may have come by kubectl.
		if err := s.keep(ctx, &packed{data: main.Data}); err != nil {
			return err
		}
		s.history[len(s.history)-1].Failed = s.standing.Failed == s.history.last().Revision
		if err := s.writeHistory(ctx); err != nil {
			return err
		}
	}
	if err := s.keep(ctx, p); err != nil {
		return err
	}
	described, err := json.Marshal(e)
	if err != nil {
		return err
	}
	main.Data = p.data
	metav1.SetMetaDataAnnotation(&main.ObjectMeta, entryAnnotation, string(described))
	delete(main.Annotations, lastApplied)
	if delete(main.Annotations, fleet.RollbackAnnotation); e.ReturnsTo != 0 {
		main.Annotations[fleet.RollbackAnnotation] = e.Revision
	}
	if err := s.put(ctx, main); err != nil {
		return err
	}
	s.history = s.history.with(e)
	return nil
}

func (s *store) writeHistory(ctx context.Context) (err error) {
	log := s.newSecret(s.main + "-history")
	if s.log != nil {
		log = s.log
	}
	text, err := json.Marshal(s.history)
	if err != nil || bytes.Equal(text, log.Data[historyKey]) {
		return err
	}
	log.Data = map[string][]byte{historyKey: text}
	if err = s.put(ctx, log); err == nil {
		s.log, err = s.get(ctx, log.Name)
	}
	return err
}

// tidy writes the history, and deletes the copies that it no longer names.
func (s *store) tidy(ctx context.Context) error {
	all := s.history
	s.history = all.trimmed(s.standing.Proven)
	if err := s.writeHistory(ctx); err != nil {
		return err
	}
	for _, old := range all {
		if s.history.named(old.Revision) != nil {
			continue
		}
		copied, err := s.get(ctx, fleet.CopyOf(s.main, old.Revision))
		if copied != nil && err == nil {
			err = s.discard(ctx, copied)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) discard(ctx context.Context, copied *fleet.Secret) error {
	var secrets []*fleet.Secret
	for i, parts := 0, partsOf(copied.Data); parts != nil && i < parts.Count; i++ {
		part, err := s.get(ctx, parts.SecretOf(s.main, i))
		if err != nil {
			return err
		}
		secrets = append(secrets, part)
	}
	for _, secret := range append(secrets, copied) {
		if secret == nil || secret.Labels[ownerLabel] == "" {
			continue
		}
		if err := s.client.Delete(ctx, kube.Secrets, s.namespace, secret.Name, secret.UID); err != nil {
			return err
		}
	}
	return nil
}
