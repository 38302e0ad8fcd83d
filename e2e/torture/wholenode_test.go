//go:build e2e

package torture

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"nodectl/e2e/rig"
)

// wholeNodeSpec upgrades one package and swaps another, each with a dependency. It also changes an account, edits and commands.
func wholeNodeSpec(version int, extra string) string {
	return strings.NewReplacer("@V", strconv.Itoa(version), "@SHELL", []string{"bash", "sh"}[version%2]).Replace(`
apiVersion: nodectl/v1
packages: [{name: tool, version: "@V", hold: true}, only@V]
groups: [{name: team@V, gid: 300@V}]
users:
  - {name: keeper, uid: 2000, groups: [team@V], home: /data/keeper, shell: /bin/@SHELL, sshAuthorizedKeys: [ssh-ed25519 AAAA@V]}
  - {name: worker@V, uid: 200@V, system: true}
edits:
  - {name: line, path: /data/lines, match: ^version, line: version @V}
  - {name: keys, path: /data/settings.json, merge: {version: @V}}
commands:
  - {name: mark@V, creates: /data/mark@V, run: [touch, /data/mark@V], undo: [rm, /data/mark@V], onRemove: release}
files:
  - {path: /data/only, type: directory, purge: true}
  - {path: /data/only/@V, content: x, onRemove: keep}
  - {path: /data/logs/*, glob: true, mode: "06@V0"}
` + extra)
}

// The order of rows in the account files depends on which came first.
const wholeNodePortrait = `
set +e
dpkg --audit; dpkg --verify tool; ls /var/lib/dpkg/updates
dpkg-query --show --showformat '${Package} ${Version} ${Status}\n' 'tool*' 'only*' | grep ' installed$'
apt-mark showauto '^(tool|only)'
grep -hE 'keeper|team|worker' /etc/passwd /etc/group /etc/shadow /etc/gshadow | cut -d: -f1,2,4- | sort
find /data -name lost+found -prune -o -printf '%p %y %m %u\n' | sort
find /data -type f -exec sha256sum {} + | sort -k2
true
`

func prepareWholeNode(node *rig.Node) {
	repository := rig.NewRepository(node)
	build := func(name, version, needs string) rig.Package {
		p := rig.Package{Name: name, Version: version, Needs: needs, Files: map[string]string{}, Script: "sleep 0.1"}
		for i := range 3 {
			p.Files[fmt.Sprintf("/data/%s-files/%d", name, i)] = name + version
		}
		return p
	}
	for _, v := range []string{"1", "2"} {
		repository.Add(build("tool", v, ""), build("only"+v, "1", "onlylib"+v), build("onlylib"+v, "1", ""))
	}
	node.Sh(`mkdir -p /data/logs; touch /data/logs/{a,b}; printf 'theirs\nversion 0\n' >/data/lines; echo '{"theirs": 1}' >/data/settings.json`)
}

var wholeNode = scenario{
	spec: wholeNodeSpec, portrait: wholeNodePortrait, proof: "hold ok installed", reset: "nodectl rollback", long: true,
	prepare: prepareWholeNode, disks: []string{"/data", "/var/lib/dpkg", "/var/lib/apt", "/etc"},
}

func TestCrashesWithPackagesAccountsEditsAndCommands(t *testing.T) {
	sweep(t, func(t *testing.T) *stage { return newStage(t, rig.NewNode(t, rig.Tags("crashpoints")), wholeNode) })
}

func TestKillsWithPackages(t *testing.T) {
	t.Parallel()
	newStage(t, rig.NewNode(t), wholeNode).killAtRandom(setting(t, "TORTURE_PACKAGE_BLOWS", 4))
}

func TestPowerCutsWithPackages(t *testing.T) {
	cutAtRandom(t, wholeNode, setting(t, "TORTURE_PACKAGE_BLOWS", 4))
}
