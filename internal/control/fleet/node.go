package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/control/outcome"
	"nodectl/internal/remote/kube"
)

// Heartbeat is how often a node reports though nothing has changed.
const Heartbeat = 15 * time.Minute

// Summary is what a node says of itself, as the annotations of its Node. Anyone
// in the cluster may read those, so they hold no error text.
type Summary struct {
	Fleet string `json:"nodectl/fleet"`
	// Revision is that of the spec in force, and Seen that of the Secret when it was last read.
	Revision string         `json:"nodectl/revision"`
	Seen     string         `json:"nodectl/seen"`
	Identity string         `json:"nodectl/spec"`
	Result   outcome.Result `json:"nodectl/result"`
	Hold     string         `json:"nodectl/hold"`
	Expiry   string         `json:"nodectl/certificate-expiry"`
	Head     string         `json:"nodectl/head"`
	Version  string         `json:"nodectl/version"`
	// Unwell is a task that has failed since the revision came into force.
	Unwell string `json:"nodectl/unwell"`
	// Blocked says what keeps the node from the revision that it has seen, where the Leases do not show that.
	Blocked string `json:"nodectl/blocked"`
	// Protocol is empty in the reports of a nodectl that knows no pause and no halt.
	Protocol string `json:"nodectl/protocol"`
}

// Protocol is what this nodectl reports.
const Protocol = "2"

func (s Summary) isOld() bool { return s.Protocol == "" && s.Version != "" }

// Report is a summary as it was last sent.
type Report struct {
	Summary
	Sent time.Time `json:"nodectl/reported"`
	// Since is when the node last became, or ceased to be, up to date.
	Since time.Time `json:"nodectl/since"`
}

func (s Summary) upToDate() bool {
	return s.Revision == s.Seen && (s.Result == outcome.Applied || s.Result == outcome.Unchanged)
}

// Next returns the report that follows r, or false if none is due.
func (r Report) Next(summary Summary, now time.Time) (Report, bool) {
	// A run with nothing to do after one that succeeded is not worth a report.
	if summary.Result == outcome.Unchanged && r.Result == outcome.Applied {
		summary.Result = r.Result
	}
	if summary == r.Summary && now.Sub(r.Sent).Abs() < Heartbeat {
		return r, false
	}
	now = now.UTC().Truncate(time.Second)
	next := Report{Summary: summary, Sent: now, Since: r.Since}
	if r.Since.IsZero() || summary.upToDate() != r.upToDate() {
		next.Since = now
	}
	return next, true
}

type condition struct {
	Type       string                 `json:"type"`
	Status     metav1.ConditionStatus `json:"status"`
	Reason     string                 `json:"reason"`
	Message    string                 `json:"message"`
	Heartbeat  time.Time              `json:"lastHeartbeatTime"`
	Transition time.Time              `json:"lastTransitionTime"`
}

var reasons = map[outcome.Result]string{
	outcome.Unchanged: "Current", outcome.Applied: "Current", outcome.Waiting: "Waiting", outcome.Held: "Held", outcome.Paused: "Paused",
	outcome.RolledBack: "RolledBack", outcome.Failed: "Failed", outcome.Partial: "ClusterWorkFailed", outcome.Rebooting: "Rebooting",
}

func (r Report) condition() condition {
	c := condition{Type: "NodectlReconciled", Status: metav1.ConditionTrue, Reason: reasons[r.Result], Heartbeat: r.Sent, Transition: r.Since}
	c.Message = "no spec is in force"
	if r.Revision != "" {
		c.Message = fmt.Sprintf("revision %.12s is in force", r.Revision)
	}
	if !r.upToDate() {
		c.Status = metav1.ConditionFalse
		c.Message += "; see `nodectl status` on the node"
	}
	if !r.upToDate() && c.Reason == "Current" {
		c.Reason = "Behind"
	}
	return c
}

// Send writes the annotations and the condition in one request: a Node's status takes metadata too.
func (r Report) Send(ctx context.Context, client *kube.Client, node string) error {
	var patch struct {
		Metadata struct {
			Annotations Report `json:"annotations"`
		} `json:"metadata"`
		Status struct {
			Conditions []condition `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.Annotations, patch.Status.Conditions = r, []condition{r.condition()}
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = client.Patch(ctx, kube.Nodes, "", node, types.StrategicMergePatchType, data, "status")
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no Node named %s yet; if it has another name, apply with --node-name", node)
	}
	return err
}

// ExpiryTime returns when the node's nearest certificate ends, or zero.
func (s Summary) ExpiryTime() time.Time {
	expiry, _ := time.Parse(time.RFC3339, s.Expiry)
	return expiry
}

// LabelsOf returns a Node's labels. It never returns nil without an error.
func LabelsOf(ctx context.Context, client *kube.Client, node string) (map[string]string, error) {
	var object metav1.PartialObjectMetadata
	object.Labels = map[string]string{}
	if err := client.GetJSON(ctx, "/api/v1/nodes/"+node, &object); err != nil {
		return nil, fmt.Errorf("cannot read the labels of the Node %s: %w", node, err)
	}
	return object.Labels, nil
}
