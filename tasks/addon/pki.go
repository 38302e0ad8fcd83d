package addon

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodectl/internal/node/pki"
	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/internal/storage/crash"
)

const caValidity = 3650 * 24 * time.Hour

var issuers = kube.Resource{Group: "cert-manager.io", Version: "v1", Name: "issuers", Kind: "Issuer", Namespaced: true}

func caSecretName(addon string) string { return addon + "-ca" }

// hasPKI reports whether the CA's Secret and Issuer exist. It does not check what they hold.
func (k *Kind) hasPKI(ctx context.Context, addon string) (bool, error) {
	secret, err := k.client.Get(ctx, kube.Secrets, homeNamespace, caSecretName(addon))
	if secret == nil {
		return false, err
	}
	issuer, err := k.client.Get(ctx, issuers, homeNamespace, addon)
	return issuer != nil, err
}

// ensurePKI creates what is missing of an addon's CA and its Issuer, and never
// replaces either. The key goes straight to the cluster, and is kept nowhere else.
func (k *Kind) ensurePKI(ctx context.Context, addon string) error {
	secret := kube.NewObject(kube.Secrets, homeNamespace, caSecretName(addon))
	if err := k.createOnce(ctx, secret, func() error { return k.fillCA(secret, addon) }); err != nil {
		return err
	}
	issuer := kube.NewObject(issuers, homeNamespace, addon)
	return k.createOnce(ctx, issuer, func() error {
		issuer.Object["spec"] = map[string]any{"ca": map[string]any{"secretName": secret.GetName()}}
		return nil
	})
}

func (k *Kind) createOnce(ctx context.Context, object *kube.Object, fill func() error) error {
	resource, err := k.resourceOf(ctx, object)
	if err != nil {
		return k.explain(object, err)
	}
	if live, err := k.client.Get(ctx, resource, homeNamespace, object.GetName()); live != nil || err != nil {
		return err
	}
	if err := fill(); err != nil {
		return fmt.Errorf("cannot make %s: %w", channel.RefOf(object), err)
	}
	if _, err := k.client.Create(ctx, resource, object); err != nil && !apierrors.IsAlreadyExists(err) {
		return k.explain(object, err)
	}
	crash.Point("addon-pki")
	return nil
}

func (k *Kind) fillCA(secret *kube.Object, addon string) error {
	key, err := pki.GenerateKey(pki.RSA2048)
	if err != nil {
		return err
	}
	profile := pki.NewProfile(pki.CA, addon, nil, []string{addon})
	cert, err := pki.Issuer{Key: key}.Issue(pki.Request{Profile: profile, Public: key.Public(), Now: k.host.Now(), Validity: caValidity})
	if err != nil {
		return err
	}
	keyPEM, err := pki.EncodeKey(key)
	encode := base64.StdEncoding.EncodeToString
	secret.Object["type"] = "kubernetes.io/tls"
	secret.Object["data"] = map[string]any{"tls.crt": encode(pki.EncodeCertificates(cert)), "tls.key": encode(keyPEM)}
	return err
}
