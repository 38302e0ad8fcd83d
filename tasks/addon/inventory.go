package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/content"
)

const (
	// homeNamespace holds the inventories, the Lease and the addons' CAs.
	homeNamespace   = channel.DefaultNamespace
	inventoryPrefix = "nodectl-addon-"
	inventoryKey    = "inventory.json"
)

// inventory lists what nodectl has applied of an addon. It is kept in a
// ConfigMap, since the next version may be applied by another node.
type inventory struct {
	// Begun is the revision of the last manifest to be tried, and Revision that of the last to be applied in full.
	Begun    string `json:"begun,omitempty"`
	Revision string `json:"revision,omitempty"`
	Objects  []item `json:"objects"`
	// Unready is set from the start of a change that is waited for until its workloads are ready.
	Unready bool `json:"unready,omitempty"`
	// Rejected is the last manifest that failed and was put back. No node's timer tries it again.
	Rejected *rejection `json:"rejected,omitempty"`

	// uid is the ConfigMap's, and empty if there is none.
	uid types.UID
}

// item is an object that nodectl applied. Its UID tells it from a later object of the same name.
type item struct {
	channel.Ref
	UID types.UID `json:"uid"`
	// Seal shows that an object is still exactly as it was applied.
	Seal string `json:"seal,omitempty"`
}

func itemOf(live *kube.Object) item { return item{Ref: channel.RefOf(live), UID: live.GetUID()} }

func (i item) in(items []item) bool {
	return slices.ContainsFunc(items, func(other item) bool { return other.UID == i.UID })
}

// seal hashes an object of a manifest with the resource version that applying it gave.
// While both stay the same, no dry run is needed, which spares the server and its webhooks.
// A Secret has none, since that would publish a hash of its data.
func seal(want, live *kube.Object) string {
	if channel.IsSecret(want) {
		return ""
	}
	return string(content.Sum([]byte(channel.Revision([]*kube.Object{want}) + live.GetResourceVersion())))[:16]
}

func (inv *inventory) sealed(want, live *kube.Object) bool {
	i := slices.IndexFunc(inv.Objects, func(it item) bool { return it.UID == live.GetUID() })
	return i >= 0 && inv.Objects[i].Seal != "" && inv.Objects[i].Seal == seal(want, live)
}

// add records an object that has just been applied.
func (inv *inventory) add(want, live *kube.Object) {
	applied := item{Ref: channel.RefOf(want), UID: live.GetUID(), Seal: seal(want, live)}
	if i := slices.IndexFunc(inv.Objects, func(it item) bool { return it.Ref == applied.Ref }); i >= 0 {
		inv.Objects[i] = applied
	} else {
		inv.Objects = append(inv.Objects, applied)
	}
}

func (inv *inventory) drop(items ...item) {
	inv.Objects = slices.DeleteFunc(inv.Objects, func(it item) bool { return it.in(items) })
}

// inventoryName names an addon's ConfigMap. An addon name that no object may have is rewritten, and gets a hash.
func inventoryName(addon string) string {
	if addon != strings.ToLower(addon) || slices.ContainsFunc([]string{"_", "..", ".-", "-."}, func(s string) bool { return strings.Contains(addon, s) }) {
		addon = strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(addon)) + "-" + string(content.Sum([]byte(addon)))[:8]
	}
	return inventoryPrefix + addon
}

// readInventory falls back on what was inherited if the cluster has none.
func (k *Kind) readInventory(ctx context.Context, addon string, inherited []item) (*inventory, error) {
	name := inventoryName(addon)
	object, err := k.client.Get(ctx, kube.ConfigMaps, homeNamespace, name)
	if err != nil {
		return nil, err
	}
	if object == nil {
		return &inventory{Objects: slices.Clone(inherited)}, nil
	}
	inv := &inventory{uid: object.GetUID()}
	data, _, _ := unstructured.NestedString(object.Object, "data", inventoryKey)
	if err := json.Unmarshal([]byte(data), inv); err != nil {
		return nil, fmt.Errorf("cannot read the ConfigMap %s/%s; delete it to have it made anew: %w", homeNamespace, name, err)
	}
	return inv, nil
}

func (k *Kind) writeInventory(ctx context.Context, addon string, inv *inventory) error {
	data, err := json.Marshal(inv)
	if err != nil {
		return err
	}
	object := kube.NewObject(kube.ConfigMaps, homeNamespace, inventoryName(addon))
	object.SetLabels(map[string]string{"app.kubernetes.io/managed-by": kube.Manager})
	object.Object["data"] = map[string]any{inventoryKey: string(data)}
	if object, err = k.client.Apply(ctx, kube.ConfigMaps, object, kube.ApplyOptions{Manager: kube.Manager}); err != nil {
		return fmt.Errorf("cannot write the inventory: %w", err)
	}
	inv.uid = object.GetUID()
	return nil
}

// readRecord returns kops' record of the installed version, or nil.
func (k *Kind) readRecord(ctx context.Context, addon, namespace string) (*channel.Record, error) {
	object, err := k.client.Get(ctx, kube.Namespaces, "", namespace)
	if object == nil {
		return nil, err
	}
	return channel.ParseRecord(object.GetAnnotations()[channel.RecordKey(addon)]), nil
}
