package compile

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"

	"nodectl/internal/config/spec"
	"nodectl/tasks"
	"nodectl/tasks/cert"
	"nodectl/tasks/file"
)

// kubeconfigText has a NUL where a file of the node goes.
const kubeconfigText = `# Written by nodectl.
apiVersion: v1
kind: Config
clusters:
  - name: default
    cluster:
      server: %s
      certificate-authority-data: %s
users:
  - name: %[3]s
    user:
      client-certificate-data: ` + "\x00" + `
      client-key-data: ` + "\x00" + `
contexts:
  - name: default
    context: {cluster: default, user: %[3]s}
current-context: default
`

// kubeconfig declares the file that holds a certificate for a client of an API server. It follows each renewal.
func (s *certificateSection) kubeconfig(ctx context.Context, declared *spec.Certificate, owner *entry, signer cert.Signer) {
	at, ca, paths := declared.Kubeconfig.At, "\x00", []string{cmp.Or(declared.CA, signer.Cert), declared.Cert, declared.Key}
	if paths[0] == "" {
		stored, err := s.host.Content.Read(ctx, signer.Stored, 1<<20)
		if err != nil && !s.host.NoNetwork {
			s.fail(at.Errorf("kubeconfig: the signer's certificate is not at hand; give the certificate a `ca`"))
		}
		ca, paths = base64.StdEncoding.EncodeToString(stored), paths[1:]
	}
	e := s.addFile(spec.File{
		Entry: spec.Entry{At: at, OnRemove: declared.OnRemove}, Triggers: declared.Triggers, Path: declared.Kubeconfig.Path, Secret: new(true),
		Mode: cmp.Or(declared.KeyMode, new(spec.Mode(0o600))), Owner: declared.Owner, Group: declared.Group,
	})
	text := fmt.Sprintf(kubeconfigText, spec.Quote(declared.Kubeconfig.Server), ca, spec.Quote(declared.Name))
	fileOf(e).Embeds = &file.Embedding{Text: s.host.Content.Add([]byte(text)), Paths: paths}
	e.After, e.reads = []tasks.ID{owner.ID}, paths
}
