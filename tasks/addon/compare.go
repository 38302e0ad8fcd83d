package addon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

const (
	// fieldManager is kops' own. Under another name, a field that kops applied
	// and a later manifest drops would never be removed, and the other way round.
	fieldManager = "kops"
	// recreateAnnotation is how Gardener's manifests consent to being recreated.
	recreateAnnotation = "resources.gardener.cloud/delete-on-invalid-update"
)

// comparison is an object of a manifest beside the live one.
type comparison struct {
	want *kube.Object
	// live is nil if there is none, and wouldBe if the dry run was refused.
	live, wouldBe *kube.Object
	refused       error
}

// differs reports whether the live object is known not to be as wanted.
func (c comparison) differs() bool {
	if c.live == nil || c.live.GetDeletionTimestamp() != nil {
		return true
	}
	if c.wouldBe == nil {
		return len(immutableFields(c.refused)) > 0
	}
	return c.live != c.wouldBe && !reflect.DeepEqual(channel.Essence(c.live), channel.Essence(c.wouldBe))
}

func (k *Kind) compareAll(ctx context.Context, objects []*kube.Object, inv *inventory) ([]comparison, error) {
	comparisons := make([]comparison, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, object := range objects {
		group.Go(func() (err error) {
			comparisons[i], err = k.compare(ctx, object, inv)
			return err
		})
	}
	return comparisons, group.Wait()
}

func (k *Kind) compare(ctx context.Context, want *kube.Object, inv *inventory) (comparison, error) {
	resource, err := k.resourceOf(ctx, want)
	if kube.NoAccess(err) || kube.Denied(err) {
		return comparison{}, err
	} else if err != nil {
		return comparison{want: want, refused: err}, nil
	}
	// A controller that writes between the two requests would look like drift.
	for attempt := 1; ; attempt++ {
		c := comparison{want: want}
		if c.live, err = k.client.Get(ctx, resource, want.GetNamespace(), want.GetName()); err != nil {
			return c, err
		}
		if c.live != nil && inv.sealed(want, c.live) {
			c.wouldBe = c.live
			return c, nil
		}
		c.wouldBe, c.refused = k.dryRun(ctx, resource, want, c.live)
		if kube.NoAccess(c.refused) || kube.Denied(c.refused) {
			return c, c.refused
		}
		if c.live == nil || c.wouldBe == nil || c.live.GetResourceVersion() == c.wouldBe.GetResourceVersion() || !c.differs() || attempt == 3 {
			return c, nil
		}
	}
}

// note adds a comparison to the outlook.
func (l *observer) note(c comparison) error {
	ref := channel.RefOf(c.want)
	l.seen.Exists = l.seen.Exists || c.live != nil
	switch {
	case c.live == nil:
		l.ahead.missing = append(l.ahead.missing, ref)
	case c.differs() || c.refused != nil:
		l.ahead.differing = append(l.ahead.differing, ref)
	default:
		return nil
	}
	if c.refused != nil {
		l.noteRefusal(c)
	}
	switch {
	case c.wouldBe != nil:
		return l.show(c.live, c.wouldBe)
	case c.live == nil || itemOf(c.live).in(l.ahead.Recreate):
		return l.show(c.live, c.want)
	}
	return nil
}

// noteRefusal handles a dry run that the server refused. It stops the addon only if nothing
// in this run can help: after a new CRD, a Namespace or a prune, the server may accept the object.
func (l *observer) noteRefusal(c comparison) {
	ref := channel.RefOf(c.want)
	immutable := len(immutableFields(c.refused)) > 0 && c.live != nil
	switch {
	case immutable && l.asksToRecreate(c.want) && !l.mayDelete(c.live):
		l.ahead.refusals = append(l.ahead.refusals, fmt.Errorf("cannot change %s: %s is immutable, and creating it anew loses data; to accept that, list %s in addons.allowDelete",
			ref, strings.Join(immutableFields(c.refused), ", "), dataKind(c.live)))
	case immutable && l.asksToRecreate(c.want):
		l.ahead.Recreate = append(l.ahead.Recreate, itemOf(c.live))
		l.warn("%s gets deleted and created anew, since an immutable field changes", ref)
	case immutable:
		l.ahead.refusals = append(l.ahead.refusals, l.explain(c.want, c.refused))
	case !l.comesWithRun(c):
		l.warn("dry run: %v", l.explain(c.want, c.refused))
	}
}

func (l *observer) asksToRecreate(object *kube.Object) bool {
	return slices.Contains(l.ahead.settings.AllowRecreate, object.GetKind()) || object.GetAnnotations()[recreateAnnotation] == "true"
}

// comesWithRun reports whether a dry run only lacked a CRD or Namespace that is declared.
func (l *observer) comesWithRun(c comparison) bool {
	if unknownKind(c.refused) {
		_, declared := l.providers.Load(c.want.GroupVersionKind().GroupKind())
		return declared
	}
	_, declared := l.claims[channel.Ref{Kind: kube.Namespaces.Kind, Name: c.want.GetNamespace()}]
	return declared && missingNamespace(c.refused)
}

// show stores both sides of an object's diff. Either may be nil.
func (l *observer) show(live, wouldBe *kube.Object) error {
	add := func(texts *[]text, object, former *kube.Object) error {
		if object == nil {
			return nil
		}
		data, err := channel.Text(channel.Essence(object), former)
		*texts = append(*texts, text{Name: channel.RefOf(object).String(), Digest: l.host.Content.Add(data)})
		return err
	}
	return errors.Join(add(&l.seen.Texts, live, nil), add(&l.ahead.texts, wouldBe, live))
}
