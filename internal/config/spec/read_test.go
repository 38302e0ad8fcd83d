package spec_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/spec"
)

const sum = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"

// everything uses each section of a node's spec.
const everything = `apiVersion: nodectl/v1
vars: {port: 8080, version: 1.30, archive: "app-${version}"}
files:
  - path: /etc/app//app.conf
    content: "listen ${node.ip}:${port} $HOME $${kept}\n"
    expand: true
    mode: 640
    validate: [/usr/local/bin/app, --check, "{}"]
    restarts: [app]
  - path: /usr/local/bin/app
    source: https://example.com/${archive}.tar.gz
    sha256: ` + sum + `
    member: ${archive}/bin/app
    onChange: [[sh, -c, "echo ${HOME}"]]
    after: ["service:containerd", "file:/etc/app/"]
  - {path: /etc/blob, contentBase64: AP8K}
  - {path: /srv/www, type: directory, source: ../www}
services:
  - name: app
    unit: |
      [Service]
      ExecStart=/usr/local/bin/app ${ARGS}
    dropIns: {10-limits: "[Service]\nLimitNOFILE=9\n"}
    health: {http: "http://127.0.0.1:${port}/healthz", timeout: 30s, settle: 0s}
  - {name: tick.timer, enabled: true, health: none}
mounts:
  - {path: /mnt/a b, type: tmpfs, options: 'size=1m, context="a,b"', before: [kubelet]}
certificates:
  - {name: ca, type: ca, commonName: node-ca, cert: /etc/pki/ca.crt, key: /etc/pki/ca.key}
  - {name: app, type: server, signer: ca, altNames: [localhost, "${node.ip}"], validity: 455d,
     cert: /etc/app/tls.crt, key: /etc/app/tls.key, keyMode: "0400", reloads: [app]}
sysctls: {vm.swappiness: 0, net.ipv4.ip_forward: 1}
kernelModules: [br_netfilter]
swap: off
images: ["quay.io/cilium/cilium:v1.18.2"]
checks:
  - {name: ssh, tcp: "127.0.0.1:22"}
assets:
  - cni.tgz
  - ` + sum + `@https://example.com/a.tgz,https://mirror.example.com/a.tgz
settings: {keepSpecs: 5}
`

func sampleFact(name string) (string, error) {
	return map[string]string{"node.hostname": "web-1", "node.arch": "amd64", "node.ip": "10.0.0.5"}[name], nil
}

// inputs names the texts a.yaml, b.yaml and so on.
func inputs(texts ...string) (all []spec.Input) {
	for i, text := range texts {
		all = append(all, spec.Input{Name: string(rune('a'+i)) + ".yaml", Base: "/specs/node", Data: []byte(text)})
	}
	return all
}

func read(t require.TestingT, texts ...string) *spec.Merged {
	s, _, err := specFormat.Read(inputs(texts...), spec.Options{Fact: sampleFact})
	require.NoError(t, err)
	return s
}

func problems(t *testing.T, texts ...string) []string {
	t.Helper()
	s, _, err := specFormat.Read(inputs(texts...), spec.Options{Fact: sampleFact})
	require.Error(t, err, texts)
	require.Nil(t, s)
	require.ErrorAs(t, err, new(*spec.ProblemError))
	return strings.Split(err.Error(), "\n")
}

func TestReadEverything(t *testing.T) {
	s := read(t, everything)

	conf, binary := s.Files[0], s.Files[1]
	assert.Equal(t, "/etc/app/app.conf", conf.Path)
	assert.Equal(t, "listen 10.0.0.5:8080 $HOME ${kept}\n", *conf.Content)
	assert.EqualValues(t, 0o640, *conf.Mode)
	assert.Equal(t, []string{"app.service"}, conf.Restarts)
	assert.Equal(t, "a.yaml:4:5", conf.At.String())
	assert.Equal(t, "a.yaml:7:11", conf.At.Of("mode").String())
	assert.Equal(t, []string{"https://example.com/app-1.30.tar.gz"}, binary.Source)
	assert.Equal(t, "app-1.30/bin/app", binary.Member)
	assert.Equal(t, []spec.Command{{"sh", "-c", "echo ${HOME}"}}, binary.OnChange)
	assert.Equal(t, []string{"service:containerd.service", "file:/etc/app"}, binary.After)
	assert.Equal(t, "\x00\xff\n", *s.Files[2].Content)
	assert.Equal(t, []string{"/specs/www"}, s.Files[3].Source)

	app := s.Services[0]
	assert.Equal(t, "app.service", app.Name)
	assert.Contains(t, *app.Unit, "${ARGS}")
	assert.Contains(t, app.DropIns, "10-limits.conf")
	assert.Equal(t, "http://127.0.0.1:8080/healthz", app.Health.HTTP.URL)
	assert.Zero(t, *app.Health.Settle)
	assert.True(t, s.Services[1].Health.None)

	assert.Equal(t, []string{"size=1m", `context="a,b"`}, s.Mounts[0].Options)
	assert.Equal(t, "ca", s.Certificates[1].Signer.Name)
	assert.Equal(t, []string{"localhost", "10.0.0.5"}, s.Certificates[1].AltNames)
	assert.EqualValues(t, 455*24*time.Hour, s.Certificates[1].Validity)
	assert.Equal(t, "net.ipv4.ip_forward=1", s.Sysctls[0].Key+"="+s.Sysctls[0].Value)
	assert.Equal(t, "off", s.Swap.Name)
	assert.Equal(t, []string{"/specs/node/cni.tgz"}, s.Assets[0].Source)
	assert.Equal(t, sum, s.Assets[1].SHA256)
	assert.Len(t, s.Assets[1].Source, 2)
	assert.Equal(t, "worker", s.Node.Role)
}

func TestFactsAreAskedOnlyWhenUsed(t *testing.T) {
	var asked []string
	options := spec.Options{Set: map[string]string{"node.hostname": "db-1"}, Fact: func(name string) (string, error) {
		asked = append(asked, name)
		return sampleFact(name)
	}}
	s, _, err := specFormat.Read(inputs(`
vars: {unused: "${node.ip}"}
files:
  - {path: "/${node.arch}/${node.hostname}"}
  - {path: "/${node.arch}"}
  - {path: "/${node.ip}", when: {role: control-plane}}
`), options)
	require.NoError(t, err)
	assert.Equal(t, "/amd64/db-1", s.Files[0].Path)
	assert.Equal(t, []string{"node.arch"}, asked)

	options.Fact = func(string) (string, error) { return "", errors.New("no default route") }
	_, _, err = specFormat.Read(inputs(`files: [{path: "/${node.ip}"}]`), options)
	assert.EqualError(t, err, "a.yaml:1:16: path: no default route")
}
