package addon

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
)

// webhookName is a key of Kind.providers, as schema.GroupKind is.
type webhookName string

// noteProvider remembers who declares a CRD or a webhook.
func (k *Kind) noteProvider(addon string, object *kube.Object) {
	switch stageOf(object) {
	case definitions:
		if crd, err := definitionOf(object); err == nil {
			k.providers.Store(crd.kind(), addon)
		}
	case hooks:
		var configuration struct {
			Webhooks []struct {
				Name webhookName `json:"name"`
			} `json:"webhooks"`
		}
		_ = kube.Decode(object, &configuration) // the server says what is wrong with it
		for _, webhook := range configuration.Webhooks {
			k.providers.Store(webhook.Name, addon)
		}
	default:
	}
}

// explain names the object that the server refused, and what it waits for.
func (k *Kind) explain(object *kube.Object, err error) error {
	ref, cause := channel.RefOf(object), channel.Scrub(err, object)
	if fields := immutableFields(err); len(fields) > 0 {
		return fmt.Errorf("cannot change %s: %s is immutable; delete the object, or list %s in addons.allowRecreate", ref, strings.Join(fields, ", "), ref.Kind)
	}
	if webhook, down := failedWebhook(err); down {
		whose := ""
		if addon, ok := k.providers.Load(webhook); ok {
			whose = fmt.Sprintf(" of %s:%s", kindName, addon)
		}
		// The end of the message is the cause; the rest repeats the webhook's name and URL.
		message := cause.Error()
		if i := strings.LastIndex(message, `": `); i >= 0 {
			message = message[i+len(`": `):]
		}
		return fmt.Errorf("%s waits for the webhook %s%s: %s", ref, webhook, whose, message)
	}
	switch addon, declared := k.providers.Load(ref.GroupKind()); {
	case unknownKind(err) && declared:
		return fmt.Errorf("%s waits for its CRD from %s:%s: %w", ref, kindName, addon, err)
	case unknownKind(err):
		return fmt.Errorf("%s waits for a CRD that no addon declares, or its apiVersion is out of date: %w", ref, err)
	case missingNamespace(err):
		return fmt.Errorf("%s waits for the Namespace %s", ref, ref.Namespace)
	}
	return fmt.Errorf("cannot apply %s: %w", ref, cause)
}

func unknownKind(err error) bool {
	var unknown *kube.UnknownKindError
	return errors.As(err, &unknown)
}

func detailsOf(err error) metav1.StatusDetails {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return *status.ErrStatus.Details
	}
	return metav1.StatusDetails{}
}

func missingNamespace(err error) bool {
	return apierrors.IsNotFound(err) && detailsOf(err).Kind == kube.Namespaces.Name
}

// malformed reports whether the server refuses an object whatever else the cluster holds.
func malformed(err error) bool {
	if message := err.Error(); strings.Contains(message, "failed to create typed patch object") || strings.Contains(message, "strict decoding error") {
		return true
	}
	// An admission policy names no field, and a port or an address may be another's.
	causes := detailsOf(err).Causes
	return apierrors.IsInvalid(err) && len(causes) > 0 && !slices.ContainsFunc(causes, func(cause metav1.StatusCause) bool {
		return cause.Field == "" || strings.Contains(cause.Message, "allocate")
	})
}

func failedWebhook(err error) (webhookName, bool) {
	_, rest, failed := strings.Cut(err.Error(), `failed calling webhook "`)
	name, _, _ := strings.Cut(rest, `"`)
	return webhookName(name), failed
}

// immutablePhrases are how the server says that a field is immutable. It has no error code for that.
var immutablePhrases = []string{"immutable", "cannot change", "may not change", "may not be changed", "Forbidden: updates to"}

// immutableFields returns the fields that an update may not change, provided
// that nothing else is wrong with it, so that creating the object anew would work.
func immutableFields(err error) []string {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	var fields []string
	for _, cause := range detailsOf(err).Causes {
		// The value is quoted first, and may itself hold one of the phrases.
		complaint := cause.Message
		if i := strings.LastIndex(complaint, ": "); cause.Type != metav1.CauseTypeForbidden && i >= 0 {
			complaint = complaint[i:]
		}
		if !slices.ContainsFunc(immutablePhrases, func(phrase string) bool { return strings.Contains(complaint, phrase) }) {
			return nil
		}
		fields = append(fields, cause.Field)
	}
	return slices.Compact(fields)
}
