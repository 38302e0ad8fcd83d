//go:build e2e

// Package torture interrupts runs in every way it can, on a real systemd node and in generated
// histories, and holds the node against what was promised: wholly old or wholly new.
package torture

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// setting reads a number from the environment. The default is the quick share that `make e2e` runs.
func setting(t *testing.T, name string, quick int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(quick)))
	require.NoError(t, err, name)
	return n
}

func randomStream(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(20260105, stream)) }

// specOf has the kinds that need no server and no kernel of their own. Between versions
// some are updated, some created and some released. The service and the
// onChange command each copy what they saw, which shows a lost restart.
func specOf(version int, extra string) string {
	var bulk strings.Builder
	for i := range 3 {
		fmt.Fprintf(&bulk, "  - {path: /data/app/parts/%d, content: 'part %d of version @V'}\n", i, i)
	}
	return strings.NewReplacer("@V", strconv.Itoa(version), "@MODE", strconv.Itoa(640+4*(version%2))).Replace(`
apiVersion: nodectl/v1
files:
  - path: /data/app/app.conf
    content: "version @V\n"
    mode: "@MODE"
    validate: [grep, -q, version, "{}"]
    onChange: [[cp, /data/app/app.conf, /run/seen-by-command]]
    restarts: [app.service]
  - {path: /data/app/only-@V/file, content: "mine"}
  - {path: /data/app/current, type: symlink, target: only-@V}
  - {path: /data/taken-@V, content: "taken over"}
` + bulk.String() + `
services:
  - name: app.service
    unit: |
      [Unit]
      StartLimitIntervalSec=0
      [Service]
      ExecStartPre=/bin/sh -c 'cat /data/app/app.conf /data/pki/app.crt > /run/seen-by-unit; echo unit @V > /run/unit'
      ExecStart=/bin/sleep infinity
      [Install]
      WantedBy=multi-user.target
    health: {settle: 0s}
  - name: extra-@V.service
    unit: "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    health: none
mounts:
  - {path: /mnt/scratch@V, type: tmpfs}
certificates:
  - {name: ca, type: ca, commonName: ca, cert: /data/pki/ca.crt, key: /data/pki/ca.key}
  - {name: app, type: server, signer: ca, commonName: app, altNames: [v@V.example], keyType: ` + []string{"ecdsa-p256", "ed25519"}[version%2] + `,
     cert: /data/pki/app.crt, key: /data/pki/app.key, restarts: [app.service]}
sysctls: {net.ipv4.ip_default_ttl: 6@V}
` + extra)
}

const failingCheck = "checks: [{name: never, exec: [/bin/false], timeout: 10ms}]\n"

// portrait prints all that the specs touch, but for what differs from one issue of a certificate to the next.
const portrait = `
set +e
cd /
find data mnt etc/systemd/system etc/sysctl.d -name lost+found -prune -o -printf '%p %y %m %l\n' | sort
find data etc/systemd/system etc/sysctl.d -type f ! -path 'data/pki/app.*' -exec sha256sum {} + | sort -k2
openssl x509 -in data/pki/app.crt -noout -ext subjectAltName
[ "$(openssl x509 -in data/pki/app.crt -noout -pubkey)" = "$(openssl pkey -in data/pki/app.key -pubout)" ] && echo the key matches
cat data/app/app.conf data/pki/app.crt | cmp - run/seen-by-unit && echo the unit has its inputs
cat run/unit run/seen-by-command proc/sys/net/ipv4/ip_default_ttl
systemctl show -P ActiveState -P NeedDaemonReload app.service
systemctl is-active extra-1.service extra-2.service
grep -o ' /mnt/scratch[0-9]* ' proc/self/mountinfo
true
`

// scenario is two versions of a spec, and a script that tells them apart on a node.
type scenario struct {
	spec     func(version int, extra string) string
	portrait string
	// proof is in the portrait of both versions, if the script works.
	proof string
	// reset leads from version 2 back to 1.
	reset string
	long  bool
	// prepare readies a node, if the scenario needs that.
	prepare func(*rig.Node)
	// disks are the folders that a power cut hits, besides the journal's.
	disks []string
}

var everyday = scenario{
	spec: specOf, portrait: portrait, proof: "the key matches\nthe unit has its inputs", reset: "nodectl rollback", long: true,
	disks: []string{"/data", "/etc/systemd/system"},
}

// stage is a node with a scenario, and its portrait under each version.
type stage struct {
	*rig.Node
	scenario
	t         *testing.T
	portraits map[int]string
	// took is about how long a change takes.
	took time.Duration
	// insideDpkg counts the interruptions that left dpkg unfinished.
	insideDpkg int
}

func newStage(t *testing.T, node *rig.Node, play scenario) *stage {
	s := &stage{Node: node, scenario: play, t: t, portraits: map[int]string{}}
	if play.prepare != nil {
		play.prepare(node)
	}
	s.Sh("mkdir -p /data /specs; echo theirs | tee /data/taken-1 > /data/taken-2; sync")
	for _, version := range []int{2, 1} {
		s.Write(specPath(version), s.spec(version, ""))
		started := time.Now()
		s.Nodectl("apply", "-f", specPath(version), "--allow-release")
		s.took = time.Since(started)
		s.portraits[version] = s.Sh(s.portrait)
		require.Contains(t, s.portraits[version], s.proof)
	}
	require.NotEqual(t, s.portraits[1], s.portraits[2])
	return s
}

func specPath(version int) string { return fmt.Sprintf("/specs/%d.yaml", version) }

func applyLine(path string) string { return "nodectl apply --allow-release -f " + path }

// whole returns the version that the node is wholly at, with nothing owed and its journal sound.
func (s *stage) whole() (version int, err error) {
	seen := s.Sh(s.portrait)
	for candidate, want := range s.portraits {
		if seen == want {
			version = candidate
		}
	}
	if version == 0 {
		return 0, fmt.Errorf("the node is neither old nor new:\n%s\n%s\n%s", udiff.Unified("version 1", "seen", s.portraits[1], seen),
			udiff.Unified("version 2", "seen", s.portraits[2], seen), s.Sh("nodectl history -n 2 -p | grep -v '^    [-+@ ]'"))
	}
	// The plan is of the sources last applied, so the journal must agree with the node on which those are.
	return version, s.Try(`nodectl verify; nodectl plan --exit-code; nodectl status -o json | jq -e '.owed == [] and .open == null and .stray == null'`).Err()
}

// recover resumes, and returns the version that the node then is at.
func (s *stage) recover(what string) int {
	if s.prepare != nil && s.Sh("dpkg --audit 2>&1; ls /var/lib/dpkg/updates") != "" {
		s.insideDpkg++
	}
	resumed := s.Try("nodectl resume")
	require.Contains(s.t, []int{0, 4}, resumed.Code, "%s\n%s", what, resumed)
	version, err := s.whole()
	require.NoError(s.t, err, "%s\n%s", what, resumed)
	return version
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.4f", d.Seconds()) }
