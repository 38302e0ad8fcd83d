package fleet

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
)

var events = kube.Resource{Version: "v1", Name: "events", Kind: "Event", Namespaced: true}

// Event is news of a node, for `kubectl describe node`. Like a report, it holds no error text.
type Event struct {
	Warning         bool
	Reason, Message string
}

// EventSince returns what is worth telling of a report that follows another, or nil. Repairs and ordinary waits are not.
func (r Report) EventSince(last Report) *Event {
	isNews := r.Result != last.Result || r.Seen != last.Seen
	switch {
	case r.Result == outcome.Rebooting && isNews:
		return &Event{false, "NodectlRebooting", fmt.Sprintf("Rebooting for revision %.12s", r.Seen)}
	case r.Result == outcome.RolledBack && isNews:
		return &Event{true, "NodectlRolledBack", fmt.Sprintf("Revision %.12s failed and was undone", r.Seen)}
	case r.Blocked != "" && r.Blocked != last.Blocked:
		return &Event{r.Result != outcome.Waiting, "NodectlBlocked", fmt.Sprintf("Revision %.12s waits: %s", r.Seen, r.Blocked)}
	case r.Result.IsFailure() && isNews:
		return &Event{true, "NodectlFailed", "The last run failed; see `nodectl status` on the node"}
	case r.Revision != last.Revision && r.Revision != "":
		return &Event{false, "NodectlApplied", fmt.Sprintf("Revision %.12s is in force", r.Revision)}
	case r.Unwell != "" && r.Unwell != last.Unwell:
		return &Event{true, "NodectlUnwell", fmt.Sprintf("%s has failed under revision %.12s", r.Unwell, r.Revision)}
	}
	return nil
}

// Send does nothing if the node lacks the right, as it does under the roles of an older nodectl.
func (e Event) Send(ctx context.Context, client *kube.Client, node string) error {
	type reference struct {
		Kind string `json:"kind"`
		Name string `json:"name"`
		UID  string `json:"uid"`
	}
	type source struct {
		Component string `json:"component"`
		Host      string `json:"host"`
	}
	event := struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ObjectMeta `json:"metadata"`
		About           reference         `json:"involvedObject"`
		Source          source            `json:"source"`
		Type            string            `json:"type"`
		Reason          string            `json:"reason"`
		Message         string            `json:"message"`
		Count           int64             `json:"count"`
		First           metav1.Time       `json:"firstTimestamp"`
		Last            metav1.Time       `json:"lastTimestamp"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: events.APIVersion(), Kind: events.Kind},
		// The Events of a Node belong in this namespace, and kubectl looks for them under the Node's name as their UID.
		Metadata: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "nodectl-"},
		About:    reference{Kind: kube.Nodes.Kind, Name: node, UID: node}, Source: source{Component: "nodectl", Host: node},
		Type: "Normal", Reason: e.Reason, Message: e.Message, Count: 1, First: metav1.Now(), Last: metav1.Now(),
	}
	if e.Warning {
		event.Type = "Warning"
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&event)
	if err == nil {
		_, err = client.Create(ctx, events, &kube.Object{Object: fields})
	}
	if kube.Denied(err) {
		return nil
	}
	return err
}
