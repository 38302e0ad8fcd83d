package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// Heartbeat is how often a node reports though nothing has changed.
const Heartbeat = 15 * time.Minute

// Standing is what a node says of itself, as the annotations of its Node. Anyone
// in the cluster may read those, so they hold no error text.
type Standing struct {
	Fleet string `json:"nodectl/fleet"`
	// Revision is that of the spec in force, and Seen that of the Secret when it was last read.
	Revision string        `json:"nodectl/revision"`
	Seen     string        `json:"nodectl/seen"`
	Identity string        `json:"nodectl/spec"`
	Result   report.Result `json:"nodectl/result"`
	Hold     string        `json:"nodectl/hold"`
	Expiry   string        `json:"nodectl/certificate-expiry"`
	Head     string        `json:"nodectl/head"`
	Version  string        `json:"nodectl/version"`
}

// Report is a standing as it was last sent.
type Report struct {
	Standing
	Sent time.Time `json:"nodectl/reported"`
	// Since is when the node last became, or ceased to be, in order.
	Since time.Time `json:"nodectl/since"`
}

func (s Standing) inOrder() bool {
	return s.Revision == s.Seen && (s.Result == report.Applied || s.Result == report.Unchanged)
}

// Next returns the report that follows r, or false if none is due.
func (r Report) Next(standing Standing, now time.Time) (Report, bool) {
	// A run with nothing to do after one that succeeded is no news.
	if standing.Result == report.Unchanged && r.Result == report.Applied {
		standing.Result = r.Result
	}
	if standing == r.Standing && now.Sub(r.Sent).Abs() < Heartbeat {
		return r, false
	}
	now = now.UTC().Truncate(time.Second)
	next := Report{Standing: standing, Sent: now, Since: r.Since}
	if r.Since.IsZero() || standing.inOrder() != r.inOrder() {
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

var reasons = map[report.Result]string{
	report.Unchanged: "Current", report.Applied: "Current", report.Waiting: "Waiting", report.Held: "Held", report.Paused: "Paused",
	report.RolledBack: "RolledBack", report.Failed: "Failed", report.Partial: "ClusterWorkFailed",
}

func (r Report) condition() condition {
	c := condition{Type: "NodectlReconciled", Status: metav1.ConditionTrue, Reason: reasons[r.Result], Heartbeat: r.Sent, Transition: r.Since}
	if c.Message = "no spec is in force"; r.Revision != "" {
		c.Message = "revision " + report.Short(r.Revision) + " is in force"
	}
	if !r.inOrder() {
		c.Status = metav1.ConditionFalse
		c.Message += "; see `nodectl status` on the node"
	}
	if !r.inOrder() && c.Reason == "Current" {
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

// eachNode lists the Nodes' metadata alone, a page at a time.
func eachNode(ctx context.Context, client *kube.Client, selector string, visit func(report.FleetNode)) error {
	return client.EachMetadata(ctx, kube.Nodes, selector, func(meta *metav1.ObjectMeta) {
		var r Report
		// What someone else has made of an annotation must not hide the other nodes: it reads as no report.
		if data, err := json.Marshal(meta.Annotations); err != nil || json.Unmarshal(data, &r) != nil {
			r = Report{}
		}
		expiry, _ := time.Parse(time.RFC3339, r.Expiry)
		visit(report.FleetNode{
			Name: meta.Name, Fleet: r.Fleet, Revision: r.Revision, Seen: r.Seen, Spec: r.Identity, Result: r.Result, Hold: r.Hold,
			CertificateExpiry: expiry, Head: r.Head, Version: r.Version, Reported: r.Sent,
		})
	})
}
