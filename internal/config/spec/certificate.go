package spec

import (
	"strings"

	"nodectl/internal/node/pki"
)

// Certificate is a CA or a leaf, with its key.
type Certificate struct {
	Name          string   `yaml:"name" spec:"required,expand,line,id" doc:"The name in the task's ID, and for signer."`
	Type          string   `yaml:"type" spec:"required" enum:"ca,client,server,clientServer" doc:"What the certificate is for."`
	Signer        *Signer  `yaml:"signer" spec:"expand" alias:"issuer,signedBy" doc:"Another certificate's name, a name in cluster.keyStore, {cert, key} paths, or {bootstrap, name}."`
	CommonName    string   `yaml:"commonName" spec:"expand,line" alias:"cn,CN,subject" doc:"The subject's common name."`
	Organizations []string `yaml:"organizations" spec:"expand,line,notEmpty" doc:"The subject's organizations, which Kubernetes reads as groups."`
	AltNames      []string `yaml:"altNames" spec:"expand" alias:"sans,dnsNames,hosts,alternateNames" doc:"DNS names, IP addresses, URIs and e-mail addresses."`
	KeyType       string   `yaml:"keyType" enum:"ecdsa-p256,ecdsa-p384,ed25519,rsa-2048,rsa-4096" doc:"Default ecdsa-p256."`
	Validity      Duration `yaml:"validity" spec:"positive" alias:"duration,days" doc:"Default 455 days plus up to 30 that differ by node, and 10 years for a CA."`
	RenewBefore   Duration `yaml:"renewBefore" spec:"positive" doc:"How long before its end it is renewed. Default a third of its validity."`
	Cert          string   `yaml:"cert" spec:"path" doc:"Where the certificate goes."`
	Key           string   `yaml:"key" spec:"path" doc:"Where the private key goes. It may be the same file as cert."`
	CA            string   `yaml:"ca" spec:"path" doc:"Where the signer's certificate goes."`
	Owner         string   `yaml:"owner" spec:"expand,line" alias:"user" doc:"The files' user, by name or number."`
	Group         string   `yaml:"group" spec:"expand,line" doc:"The files' group, by name or number."`
	CertMode      *Mode    `yaml:"certMode" doc:"Default 0644."`
	KeyMode       *Mode    `yaml:"keyMode" doc:"Default 0600."`
	CAMode        *Mode    `yaml:"caMode" doc:"Default 0644."`
	Chain         bool     `yaml:"chain" doc:"Append the signer's certificate to cert."`

	Kubeconfig *Kubeconfig `yaml:"kubeconfig" doc:"Also write a kubeconfig with the certificate, its key and its CA."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (t *Certificate) Check() error {
	c := t.begin()
	c.ownership(t.Owner, t.Group)
	c.refuse(strings.Contains(t.Name, "/"), "name", "name: cannot hold a slash; cert and key take the paths")
	leaf := t.Type == "client" || t.Type == "server" || t.Type == "clientServer"
	c.refuse(leaf && t.Signer == nil, "", "a certificate that is no CA needs a signer")
	c.refuse(t.Validity > 0 && t.RenewBefore >= t.Validity, "renewBefore", "renewBefore: must be shorter than validity, or every run would renew")
	if t.Type == "ca" || t.Type == "server" {
		c.forbid("needs `type: client` or clientServer", "kubeconfig")
	}
	if t.CA == "" {
		c.forbid("needs ca", "caMode")
	}
	if t.Cert != "" && t.Cert == t.Key && t.CertMode != nil {
		c.refuse(t.KeyMode == nil || *t.KeyMode != *t.CertMode, "certMode", "certMode: cert and key are one file, whose mode is keyMode; remove it")
	}
	var names []string
	for _, name := range t.AltNames {
		// An empty variable leaves no name, as in kops.
		if name = strings.TrimSpace(name); name != "" {
			c.refuse(!pki.IsAltName(name), "altNames", "altNames: each is one IP address, DNS name, URI or e-mail address in ASCII, without a port or a prefix; write several as [a, b]")
			names = append(names, name)
		}
	}
	t.AltNames = names
	return c.err()
}

// Kubeconfig is a file that lets a client use a certificate with an API server.
type Kubeconfig struct {
	At     Position `yaml:"-"`
	Path   string   `yaml:"path" spec:"required,path" doc:"Where it goes. It gets the key's mode and owner."`
	Server string   `yaml:"server" spec:"required,expand,line" doc:"The API server's URL."`
}

func (k *Kubeconfig) Check() error {
	c := checklist{at: k.At}
	c.refuse(k.Server != "" && (!isWebURL(k.Server) || !strings.HasPrefix(k.Server, "https://")), "server", "server: expected an https:// URL")
	return c.err()
}

// Signer may be written as its Name alone.
type Signer struct {
	At             Position `yaml:"-"`
	Name           string   `yaml:"name" spec:"expand,line" doc:"A certificate of the spec or of cluster.keyStore. With bootstrap, the name to ask for."`
	Cert           string   `yaml:"cert" spec:"path" doc:"The signer's certificate on the node."`
	Key            string   `yaml:"key" spec:"path" doc:"The signer's private key on the node."`
	PassphraseFile string   `yaml:"passphraseFile" spec:"path" alias:"passphrase,password,passwordFile" doc:"A file on the node whose first line decrypts key."`
	Bootstrap      string   `yaml:"bootstrap" spec:"expand" doc:"The URL of kops-controller."`
}

func (s *Signer) FromText(text string) error {
	s.Name = text
	return nil
}

func (s *Signer) ToText() string {
	if s.Cert+s.Key+s.PassphraseFile+s.Bootstrap != "" {
		return ""
	}
	return s.Name
}

func (s *Signer) Check() error {
	c := checklist{at: s.At}
	switch {
	case s.Bootstrap != "":
		c.refuse(!isWebURL(s.Bootstrap) || !strings.HasPrefix(s.Bootstrap, "https://"), "bootstrap", "bootstrap: expected an https:// URL")
		c.forbid("makes no sense with bootstrap", "key", "passphraseFile")
	case s.Cert != "" || s.Key != "":
		c.refuse(s.Cert == "" || s.Key == "", "", "signer: needs both cert and key")
		c.forbid("makes no sense with cert and key", "name")
	default:
		c.forbid("needs cert and key", "passphraseFile")
		c.refuse(s.Name == "" || !isOneLine(s.Name), "", "signer: expected a name, {cert, key} or {bootstrap, name}")
	}
	return c.err()
}
