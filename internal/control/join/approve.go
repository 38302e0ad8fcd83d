package join

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/output/report"
	"nodectl/internal/remote/kube"
)

// Approver approves the requests that the rule allows. It never denies one.
type Approver struct {
	Client *kube.Client
	// Names are of nodes or of requests. If there are any, the operator vouches for those, and no others are looked at.
	Names  []string
	DryRun bool
}

// candidate is a request with what the rule makes of it.
type candidate struct {
	*request
	claim
	refusal error
}

func (c *candidate) isNamed(name string) bool {
	return name == c.Name || c.node != "" && name == c.node
}

// Run fails only if it cannot list the requests. Other errors are in the report, so that one request holds up no other.
func (a Approver) Run(ctx context.Context) (*report.Approvals, error) {
	all, err := a.list(ctx)
	if err != nil {
		return nil, err
	}
	result := &report.Approvals{DryRun: a.DryRun, Requests: []report.Approval{}}
	missing := slices.Clone(a.Names)
	for _, c := range all {
		if len(a.Names) > 0 && !slices.ContainsFunc(a.Names, c.isNamed) {
			continue
		}
		granted := c.refusal == nil && c.condition(approved) != nil && c.condition(failed) == nil
		if c.isPending() {
			approval, err := a.decide(ctx, c, all)
			if err != nil {
				approval.Reason = err.Error()
				result.Errors = append(result.Errors, fmt.Sprintf("cannot approve %s: %v", c.Name, err))
			}
			result.Requests, granted = append(result.Requests, approval), approval.Approved
		}
		if granted {
			missing = slices.DeleteFunc(missing, c.isNamed)
		}
	}
	for _, name := range missing {
		result.Errors = append(result.Errors, fmt.Sprintf("there is no request of %s that can be approved: `nodectl fleet join` on the node makes one", name))
	}
	return result, nil
}

func (a Approver) list(ctx context.Context) (all []*candidate, err error) {
	var unreadable error
	err = a.Client.Each(ctx, requests, kube.Query{}, func(object *kube.Object) bool {
		c := &candidate{request: &request{}}
		if unreadable = kube.Decode(object, c.request); unreadable == nil && concernsUs(c.request) {
			c.claim, c.refusal = examine(c.request)
			all = append(all, c)
		}
		return unreadable == nil
	})
	return all, errors.Join(err, unreadable)
}

func (a Approver) decide(ctx context.Context, c *candidate, all []*candidate) (report.Approval, error) {
	approval := report.Approval{Request: c.Name, Node: c.node, Requester: c.Spec.Username, Reason: objection(c, all, a.Names)}
	if approval.Reason != "" {
		return approval, nil
	}
	// A certificate cannot be revoked. A machine that has left the cluster must not renew its own for ever.
	if c.proof == byRenewal && len(a.Names) == 0 {
		node, err := a.Client.Get(ctx, kube.Nodes, "", c.node)
		if err != nil {
			return approval, err
		}
		if node == nil {
			approval.Reason = fmt.Sprintf("it is a renewal, and there is no Node %s; if the machine is still yours, run `nodectl fleet approve %[1]s`", c.node)
			return approval, nil
		}
	}
	var err error
	if !a.DryRun {
		err = a.approve(ctx, c)
	}
	approval.Approved = err == nil
	return approval, err
}

// objection says why a pending request is left alone, or nothing.
func objection(c *candidate, all []*candidate, names []string) string {
	isRival := func(other *candidate) bool {
		return other != c && other.isPending() && other.refusal == nil && other.node == c.node
	}
	switch {
	case c.refusal != nil:
		return c.refusal.Error()
	case c.proof != byToken || slices.Contains(names, c.Name):
		return ""
	case slices.ContainsFunc(all, isRival):
		return fmt.Sprintf("it came by a bootstrap token, and is not the only request for %s; name the request that `nodectl fleet join` shows on that node", c.node)
	case !slices.Contains(names, c.node):
		return fmt.Sprintf("it came by a bootstrap token, which proves no node; if you expect %s, run `nodectl fleet approve %[1]s`", c.node)
	}
	return ""
}

func (a Approver) approve(ctx context.Context, c *candidate) error {
	patch, err := json.Marshal(request{
		// With the version, the server refuses if another request has taken the name of the one that was examined.
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: c.ResourceVersion},
		Status: requestStatus{Conditions: []condition{
			{Type: approved, Status: "True", Reason: "NodectlApprove", Message: "Approved by nodectl fleet approve for the node " + c.node},
		}},
	})
	if err == nil {
		_, err = a.Client.Patch(ctx, requests, "", c.Name, types.MergePatchType, patch, "approval")
	}
	return err
}
