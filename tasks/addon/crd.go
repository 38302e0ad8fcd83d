package addon

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"nodectl/internal/remote/kube"
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// definition is what is needed of a CustomResourceDefinition.
type definition struct {
	Spec struct {
		Group string `json:"group"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Message string `json:"message"`
}

func (d *definition) kind() schema.GroupKind {
	return schema.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}
}

func definitionOf(object *kube.Object) (*definition, error) {
	crd := &definition{}
	return crd, kube.Decode(object, crd)
}

// awaitDefinition returns once a CRD is established, and discovery, which lags behind, has it too.
func (k *Kind) awaitDefinition(ctx context.Context, object *kube.Object) error {
	resource, err := k.resourceOf(ctx, object)
	if err != nil {
		return err
	}
	return await(ctx, "is not established", 30*time.Second, func() (bool, error) {
		live, err := k.client.Get(ctx, resource, "", object.GetName())
		if live == nil {
			return false, err
		}
		crd, err := definitionOf(live)
		established := false
		for _, c := range crd.Status.Conditions {
			if c.Type == "NamesAccepted" && c.Status == "False" {
				return false, fmt.Errorf("its names are not accepted: %s", c.Message)
			}
			established = established || c.Type == "Established" && c.Status == "True"
		}
		if err != nil || !established {
			return false, err
		}
		return k.discovered(ctx, crd)
	})
}

func (k *Kind) discovered(ctx context.Context, crd *definition) (bool, error) {
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		_, err := k.client.Find(ctx, crd.kind().WithVersion(version.Name))
		if unknownKind(err) {
			k.client.Rediscover()
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}
