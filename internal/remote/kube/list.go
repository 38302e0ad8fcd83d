package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const pageSize = 500

// Query selects objects. What is left empty does not narrow it.
type Query struct{ Namespace, Labels, Fields string }

// pager goes through a list a page at a time.
type pager struct {
	limit int64
	next  string
	// seen has the objects of the earlier pages.
	seen map[string]bool
}

func (p *pager) isNew(namespace, name string) bool {
	key := namespace + "/" + name
	defer func() { p.seen[key] = true }()
	return !p.seen[key]
}

// eachPage calls fetch until that leaves no next page. If the server has forgotten the list meanwhile, it
// asks for all of it at once, which cannot expire.
func eachPage(r Resource, fetch func(*pager) error) error {
	for p := (&pager{limit: pageSize, seen: map[string]bool{}}); ; {
		switch err := fetch(p); {
		case p.next != "" && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)):
			p.limit, p.next = 0, ""
		case err != nil:
			return fmt.Errorf("cannot list %s: %w", r.Name, err)
		case p.next == "":
			return nil
		}
	}
}

// Each visits the selected objects until visit returns false.
func (c *Client) Each(ctx context.Context, r Resource, query Query, visit func(*Object) bool) error {
	return eachPage(r, func(p *pager) error {
		var page *unstructured.UnstructuredList
		err := c.call(ctx, writeDeadline, func(ctx context.Context, conn *connection) (err error) {
			page, err = conn.at(r, query.Namespace).List(ctx, metav1.ListOptions{LabelSelector: query.Labels, FieldSelector: query.Fields, Limit: p.limit, Continue: p.next})
			return err
		})
		if err != nil {
			return err
		}
		p.next = page.GetContinue()
		for i := range page.Items {
			if object := &page.Items[i]; p.isNew(object.GetNamespace(), object.GetName()) && !visit(object) {
				p.next = ""
				break
			}
		}
		return nil
	})
}

// table is a list as `kubectl get` prints it.
type table struct {
	Metadata metav1.ListMeta                `json:"metadata"`
	Columns  []metav1.TableColumnDefinition `json:"columnDefinitions"`
	Rows     []struct {
		Cells  []json.RawMessage            `json:"cells"`
		Object metav1.PartialObjectMetadata `json:"object"`
	} `json:"rows"`
}

// EachRow is Each for a cluster-wide kind of the core group, when only the metadata and one column of
// `kubectl get` matter. The server then leaves out the rest, which is most of a Node.
func (c *Client) EachRow(ctx context.Context, r Resource, labels, column string, visit func(meta *metav1.ObjectMeta, cell string)) error {
	return eachPage(r, func(p *pager) error {
		var page table
		err := c.call(ctx, writeDeadline, func(ctx context.Context, conn *connection) error {
			result := conn.rest.Get().AbsPath("/api", r.Version, r.Name).SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1").
				Param("labelSelector", labels).Param("limit", strconv.FormatInt(p.limit, 10)).Param("continue", p.next).Do(ctx)
			if err := result.Error(); err != nil {
				return err
			}
			body, _ := result.Raw()
			return json.Unmarshal(body, &page)
		})
		if err != nil {
			return err
		}
		p.next = page.Metadata.Continue
		at := slices.IndexFunc(page.Columns, func(c metav1.TableColumnDefinition) bool { return c.Name == column })
		for i := range page.Rows {
			var cell string
			row := &page.Rows[i]
			if at < 0 || at >= len(row.Cells) || json.Unmarshal(row.Cells[at], &cell) != nil {
				return fmt.Errorf("the API server's table has no column %s", column)
			}
			if p.isNew("", row.Object.Name) {
				visit(&row.Object.ObjectMeta, cell)
			}
		}
		return nil
	})
}
