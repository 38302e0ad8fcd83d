package fleet

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/remote/kube"
)

// api is all that the protocol asks of a cluster. The simulation has one of its own.
type api interface {
	Source
	Leases(context.Context, kube.Query) ([]*kube.Lease, error)
	PutLease(context.Context, *kube.Lease) error
	// DeleteLease fails if the Lease has changed since it was read. freeLease does not.
	DeleteLease(context.Context, *kube.Lease) error
	freeLease(context.Context, *kube.Lease) error
	// members visits the Nodes that a label selector selects.
	members(ctx context.Context, selector string, visit func(*member)) error
	// member returns nil if there is no such Node.
	member(ctx context.Context, node string) (*member, error)
	mark(ctx context.Context, node string, m mark) error
}

// member is a Node, with what its node has written on it.
type member struct {
	Report
	Name   string
	Labels map[string]string
	// Took is the round in which the node last changed.
	Took string
	// NotReady is false also where no kubelet has said anything. ReadySince is known only of a Node that was read alone.
	NotReady   bool
	ReadySince time.Time
}

// mark is what a node writes on its Node before it gives a turn back.
type mark struct {
	Fleet    string `json:"nodectl/fleet"`
	Revision string `json:"nodectl/revision"`
	Took     string `json:"nodectl/took"`
	Unwell   string `json:"nodectl/unwell"`
}

func memberOf(meta *metav1.ObjectMeta) *member {
	m := &member{Name: meta.Name, Labels: meta.Labels, Took: meta.Annotations["nodectl/took"]}
	// A damaged annotation reads as no report, so that it does not hide the other nodes.
	if data, err := json.Marshal(meta.Annotations); err != nil || json.Unmarshal(data, &m.Report) != nil {
		m.Report = Report{}
	}
	return m
}

// kubeAPI is a real cluster.
type kubeAPI struct {
	*kube.Client
	Source
}

func (k kubeAPI) freeLease(ctx context.Context, lease *kube.Lease) error {
	// A conflict means that the Lease is gone already, and another has its name.
	if err := k.Delete(ctx, kube.Leases, lease.Namespace, lease.Name, lease.UID); !apierrors.IsConflict(err) {
		return err
	}
	return nil
}

func (k kubeAPI) members(ctx context.Context, selector string, visit func(*member)) error {
	return k.EachRow(ctx, kube.Nodes, selector, "Status", func(meta *metav1.ObjectMeta, status string) {
		m := memberOf(meta)
		m.NotReady = strings.HasPrefix(status, "NotReady")
		visit(m)
	})
}

// member lists by name, since nodes have always had the right to list and not always that to get.
func (k kubeAPI) member(ctx context.Context, name string) (m *member, err error) {
	var node struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions kube.Conditions `json:"conditions"`
		} `json:"status"`
	}
	var found *kube.Object
	err = k.Each(ctx, kube.Nodes, kube.Query{Fields: "metadata.name=" + name}, func(object *kube.Object) bool {
		found = object
		return false
	})
	if found == nil {
		return nil, err
	}
	if err := kube.Decode(found, &node); err != nil {
		return nil, err
	}
	m, ready := memberOf(&node.Metadata), node.Status.Conditions.Find("Ready")
	m.NotReady, m.ReadySince = ready.Type != "" && ready.Status != metav1.ConditionTrue, ready.Changed
	return m, nil
}

func (k kubeAPI) mark(ctx context.Context, node string, m mark) error {
	var patch struct {
		Metadata struct {
			Annotations mark `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Annotations = m
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = k.Patch(ctx, kube.Nodes, "", node, types.MergePatchType, data, "status")
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
