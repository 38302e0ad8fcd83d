//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// These tests give the same units to systemctl and to nodectl, and compare the links and the refusals.

// unitVerbs are systemctl's verbs, with the field of a spec that means the same.
var unitVerbs = map[string]string{"enable": "enabled: true", "disable": "enabled: false", "mask": "masked: true"}

// A unitShape is a unit file and the name that it is asked for by. STEM becomes a name that no other case has.
type unitShape struct {
	file, name, install string
	// extra is a script that adds further files to the vendor's folder, which it runs in.
	extra string
}

const wantedAtBoot = "WantedBy=multi-user.target\n"

var unitShapes = map[string]unitShape{
	"plain":                {install: wantedAtBoot},
	"static":               {},
	"required":             {install: "RequiredBy=STEM-a.target STEM-b.target\nWantedBy=STEM-c.target"},
	"list that is reset":   {install: "WantedBy=STEM-a.target\nWantedBy=\nWantedBy=STEM-b.target \\\n STEM-c.target"},
	"with an alias":        {install: wantedAtBoot + "Alias=STEM-alias.service"},
	"only an alias":        {install: "Alias=STEM-alias.service"},
	"alias in a folder":    {install: "Alias=STEM-a.target.wants/STEM.service"},
	"alias of a bad type":  {install: "Alias=STEM-alias.socket"},
	"by a vendor's alias":  {name: "STEM-alias.service", install: wantedAtBoot, extra: "ln -s STEM.service STEM-alias.service"},
	"also":                 {install: wantedAtBoot + "Also=STEM.timer", extra: `printf '[Timer]\nOnBootSec=9h\n[Install]\nWantedBy=timers.target\n' >STEM.timer`},
	"only also":            {install: "Also=STEM.timer", extra: `printf '[Timer]\nOnBootSec=9h\n[Install]\nWantedBy=timers.target\n' >STEM.timer`},
	"install in a drop-in": {extra: `mkdir STEM.service.d; printf '[Install]\nWantedBy=STEM-a.target\n' >STEM.service.d/a.conf`},
	"specifiers":           {install: "WantedBy=%p-%H.target %N-%m.target %N-%u-%U.target\nAlias=%p-alias.service"},
	"unknown specifier":    {install: "WantedBy=STEM-%z.target"},
	"no suffix":            {install: "WantedBy=multi-user"},
	"instance":             {file: "STEM@.service", name: "STEM@a.service", install: wantedAtBoot},
	"instance specifiers":  {file: "STEM@.service", name: "STEM@a.service", install: "WantedBy=STEM-%i.target STEM-up@%i.target"},
	"instance with alias":  {file: "STEM@.service", name: "STEM@a.service", install: wantedAtBoot + "Alias=STEM-alias@.service"},
	"default instance":     {file: "STEM@.service", install: wantedAtBoot + "DefaultInstance=d"},
	"template of template": {file: "STEM@.service", install: "WantedBy=STEM-up@.target"},
}

// unitStarts are scripts that put a unit in a state. They run in the vendor's folder.
var unitStarts = map[string]string{
	"as installed":       "",
	"enabled":            "ctl enable NAME",
	"enabled at runtime": "ctl enable --runtime NAME",
	"masked":             "ctl mask NAME",
	"masked at runtime":  "ctl mask --runtime NAME",
	"linked":             "mv FILE /opt; ctl link /opt/FILE",
	"linked and enabled": "mv FILE /opt; ctl link /opt/FILE; ctl enable NAME",
	"linked at runtime":  "mv FILE /opt; ctl link --runtime /opt/FILE",
	"copied to /etc":     "cp FILE /etc/systemd/system",
	"generated":          "mv FILE /opt/generated",
	"wanted by hand":     "mkdir /etc/systemd/system/STEM-hand.target.wants; ln -s $PWD/FILE /etc/systemd/system/STEM-hand.target.wants/NAME",
}

// oddStarts need only the plain shape.
var oddStarts = map[string]string{
	"missing":            "rm FILE",
	"gone, but enabled":  "ctl enable NAME; rm FILE",
	"transient":          "rm FILE; systemd-run --quiet --unit NAME sleep infinity",
	"bad":                "rm FILE; ln -s /opt/nowhere /etc/systemd/system/FILE",
	"wants /dev/null":    "ln -s /dev/null /etc/systemd/system/multi-user.target.wants/NAME",
	"enabled and masked": "ctl enable NAME; ctl mask NAME",
}

type unitCase struct {
	shape, start     string
	stem, name, file string
}

func (c unitCase) fill(text string) string {
	return strings.NewReplacer("STEM", c.stem, "NAME", c.name, "FILE", c.file).Replace(text)
}

// oracle returns the systemctl commands that nodectl must agree with. They differ from the verb only where the docs say so.
func (c unitCase) oracle(verb string) string {
	name := c.name
	aliasIsMasked := c.start == "masked" || c.start == "masked at runtime" && verb == "enable"
	if c.shape == "by a vendor's alias" && !aliasIsMasked {
		// nodectl takes an alias for the unit itself.
		name = c.file
	}
	command := "ctl " + verb + " " + name
	if verb == "disable" && c.shape == "instance with alias" {
		// systemctl leaves an instance's alias behind.
		command += "; rm -f etc/systemd/system/" + c.stem + "-alias@a.service"
	}
	switch {
	case verb == "mask" && c.start == "transient":
		// systemctl makes a mask that has no effect. nodectl says so.
		return "false"
	case verb != "disable":
	case c.start == "missing" || c.start == "bad":
		// What has no file is disabled already, and nodectl leaves the link to a unit's file.
		return "true"
	case c.start == "linked" || c.start == "linked and enabled":
		// systemctl also removes the link to the unit's file. nodectl leaves the unit installed.
		return command + "; ctl link /opt/" + c.file
	case c.start == "enabled and masked":
		// systemctl ignores a masked unit, which would come back enabled.
		return "ctl unmask " + name + "; " + command + "; ctl mask " + name
	}
	return command
}

// unitOutcome is what one tool made of a set of units.
type unitOutcome struct {
	// links are like "etc/systemd/system/a.target.wants/b.service -> /usr/lib/systemd/system/b.service".
	links   []string
	refused map[string]bool
}

// unitBench has both tools start from the same links.
type unitBench struct {
	node *rig.Node
	// root is empty for the running node.
	root string
}

const unitLinkFolders = "etc/systemd/system run/systemd/system"

// sh runs a script in which ctl is systemctl. It is given on standard input, since it may be long.
func (b unitBench) sh(t *testing.T, script string) string {
	t.Helper()
	flag := "--no-reload"
	if b.root != "" {
		flag = "--root=" + b.root
	}
	prelude := fmt.Sprintf("set +e; cd %s/; ctl() { systemctl --quiet %s \"$@\" </dev/null 2>/dev/null; }\n", b.root, flag)
	result := b.node.Pipe(strings.NewReader(prelude+script+"\ntrue\n"), "bash")
	require.NoError(t, result.Err())
	return strings.TrimSpace(result.Stdout)
}

func (b unitBench) save(t *testing.T) { b.sh(t, "tar -cf /tmp/links.tar "+unitLinkFolders) }

func (b unitBench) restore(t *testing.T) {
	b.sh(t, "find "+unitLinkFolders+" -mindepth 1 -delete; tar -xf /tmp/links.tar; rm -rf var/lib/nodectl etc/systemd/system-preset")
	if b.root == "" {
		b.node.Sh("systemctl daemon-reload")
	}
}

func (b unitBench) links(t *testing.T) []string {
	// Where /lib is a link to /usr/lib, either spelling is right.
	return strings.Split(b.sh(t, "find "+unitLinkFolders+` -type l -printf '%p -> %l\n' | sed 's,-> /lib/,-> /usr/lib/,' | sort`), "\n")
}

// systemctl runs a script for each unit.
func (b unitBench) systemctl(t *testing.T, scripts map[string]string) unitOutcome {
	b.restore(t)
	var all strings.Builder
	for _, unit := range slices.Sorted(maps.Keys(scripts)) {
		fmt.Fprintf(&all, "{ %s; } || echo %s\n", scripts[unit], rig.Quote(unit))
	}
	outcome := unitOutcome{refused: map[string]bool{}}
	for unit := range strings.FieldsSeq(b.sh(t, all.String())) {
		outcome.refused[unit] = true
	}
	outcome.links = b.links(t)
	return outcome
}

// nodectl applies a field to all the units that it does not refuse.
func (b unitBench) nodectl(t *testing.T, field string, units []string) unitOutcome {
	b.restore(t)
	var flags []string
	if b.root != "" {
		flags = []string{"--root", b.root}
	}
	outcome := unitOutcome{refused: map[string]bool{}}
	for {
		var services []string
		for _, unit := range units {
			if !outcome.refused[unit] {
				services = append(services, fmt.Sprintf("{name: '%s', %s}", unit, field))
			}
		}
		report := b.node.TryApply(unitSpec(services...), flags...)
		if report.Exit.Code == 0 {
			break
		}
		before := len(outcome.refused)
		for _, match := range regexp.MustCompile(`service:(\S+?):? `).FindAllStringSubmatch(report.Error.Message+" service:"+strings.TrimPrefix(report.Error.Task, "service:")+" ", -1) {
			outcome.refused[match[1]] = true
		}
		require.Greater(t, len(outcome.refused), before, "%s", report)
		assert.Equal(t, 1, report.Exit.Code, "a refusal must come before any change: %s", report.Error.Message)
	}
	outcome.links = b.links(t)
	assert.Empty(t, b.node.Nodectl(append([]string{"apply", "-f", rig.SpecPath}, flags...)...).Actions(), "a second run has something to do")
	return outcome
}

// rollBack requires that the links of before come back.
func (b unitBench) rollBack(t *testing.T, before []string) {
	b.node.Sh("nodectl rollback --to 0 --root " + b.root + "/")
	assert.Equal(t, before, b.links(t), "after a rollback")
}

func linksWith(stem string, links []string) []string {
	return slices.DeleteFunc(slices.Clone(links), func(link string) bool { return !strings.Contains(link, stem) })
}

// withoutAliasTargets is for linked units. An older systemctl points their aliases out of the unit folders, where they are no aliases.
func withoutAliasTargets(shape string, links []string) []string {
	for i, link := range links {
		if name, _, _ := strings.Cut(link, " -> "); strings.Contains(name, "-alias") || shape == "alias in a folder" && strings.Contains(name, "-a.target.wants/") {
			links[i] = name
		}
	}
	return links
}

func addUnitCases(t *testing.T, bench unitBench) (cases []unitCase) {
	const generator = "/etc/systemd/system-generators/cases"
	bench.node.Write(generator, "#!/bin/sh\ncp /opt/generated/* $1\n")
	script := "chmod +x " + generator + "; mkdir /opt/generated; cd /lib/systemd/system\n"
	add := func(shapeName, startName, start string) {
		shape := unitShapes[shapeName]
		c := unitCase{shape: shapeName, start: startName, stem: fmt.Sprintf("case%03d", len(cases)), file: "STEM.service"}
		if shape.file != "" {
			c.file = shape.file
		}
		if c.file, c.name = c.fill(c.file), c.fill(shape.name); c.name == "" {
			c.name = c.file
		}
		text := "[Service]\nExecStart=/bin/true\n[Install]\n" + shape.install + "\n"
		script += c.fill(fmt.Sprintf("printf %%s %s >FILE\n%s\n%s\n", rig.Quote(text), shape.extra, start))
		cases = append(cases, c)
	}
	for _, shape := range slices.Sorted(maps.Keys(unitShapes)) {
		for _, start := range slices.Sorted(maps.Keys(unitStarts)) {
			add(shape, start, unitStarts[start])
		}
	}
	for _, start := range slices.Sorted(maps.Keys(oddStarts)) {
		add("plain", start, oddStarts[start])
	}
	bench.sh(t, script+"systemctl daemon-reload")
	return cases
}

func TestUnitShapesMatchSystemctl(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	bench, isOld := unitBench{node: node}, node.SystemdVersion() == 247
	cases := addUnitCases(t, bench)
	bench.save(t)
	before := bench.links(t)
	require.Subset(t, strings.Fields(node.Sh("systemctl list-unit-files --no-legend 'case*' | awk '{print $2}' | sort -u")), []string{
		"enabled", "enabled-runtime", "linked", "linked-runtime", "alias", "masked", "masked-runtime", "static", "indirect", "disabled", "generated", "transient", "bad",
	})

	for verb, field := range unitVerbs {
		t.Run(verb, func(t *testing.T) {
			bench.node = node.For(t)
			scripts := map[string]string{}
			for _, c := range cases {
				scripts[c.name] = c.oracle(verb)
			}
			theirs := bench.systemctl(t, scripts)
			ours := bench.nodectl(t, field, slices.Sorted(maps.Keys(scripts)))
			for _, c := range cases {
				if verb == "enable" && isOld && (c.shape == "alias of a bad type" || c.shape == "template of template") {
					// This systemctl drops both in silence. nodectl does as the later ones do.
					continue
				}
				had, want, got := linksWith(c.stem, before), linksWith(c.stem, theirs.links), linksWith(c.stem, ours.links)
				if strings.HasPrefix(c.start, "linked") {
					had, want, got = withoutAliasTargets(c.shape, had), withoutAliasTargets(c.shape, want), withoutAliasTargets(c.shape, got)
				}
				if theirs.refused[c.name] {
					// systemctl may have made some links before it gave up.
					want = had
				}
				if theirs.refused[c.name] != ours.refused[c.name] || !slices.Equal(want, got) {
					t.Errorf("%s, %s:\n  systemctl (refused: %t): %q\n  nodectl (refused: %t): %q", c.shape, c.start, theirs.refused[c.name], want, ours.refused[c.name], got)
				}
			}
			bench.rollBack(t, before)
		})
	}
}

func TestTheUnitsOfTheImageMatchSystemctl(t *testing.T) {
	t.Parallel()
	node := rig.NewNode(t)
	// A copy keeps the node alive when all its units are masked.
	bench := unitBench{node: node, root: "/tmp/image"}
	node.Sh("mkdir -p /tmp/image/{usr/lib/systemd,run/systemd/system}; cd /tmp/image; ln -s usr/lib lib; cp -a /lib/systemd/system lib/systemd; cp -a --parents /etc/systemd/system /etc/os-release .")
	units := strings.Fields(node.Sh("cd /lib/systemd/system; find . -maxdepth 1 -type f -printf '%P\n' | sed 's/@\\./@x./' | sort"))
	require.Greater(t, len(units), 150)
	// These ask for the same alias as another unit, so only one of each group can be enabled.
	rivals := regexp.MustCompile(`^(halt|poweroff|kexec|exit|rescue)\.target$`)
	each := func(verb string) map[string]string {
		scripts := map[string]string{}
		for _, unit := range units {
			if verb != "enable" || !rivals.MatchString(unit) {
				scripts[unit] = "ctl " + verb + " " + rig.Quote(unit)
			}
			if verb == "disable" {
				// systemctl ignores a masked unit, which would come back enabled.
				scripts[unit] = fmt.Sprintf(`if [ "$(readlink etc/systemd/system/%s)" = /dev/null ]; then ctl unmask %[1]s; %s; ctl mask %[1]s; else %[2]s; fi`,
					rig.Quote(unit), scripts[unit])
			}
		}
		return scripts
	}
	bench.save(t)
	for _, start := range []string{"is-enabled", "enable", "disable", "mask"} {
		bench.node = node
		bench.systemctl(t, each(start))
		bench.save(t)
		before := bench.links(t)
		for verb, field := range unitVerbs {
			t.Run(verb+" after "+start, func(t *testing.T) {
				bench.node = node.For(t)
				theirs := bench.systemctl(t, each(verb))
				ours := bench.nodectl(t, field, slices.Sorted(maps.Keys(each(verb))))
				assert.Equal(t, theirs.refused, ours.refused)
				assert.Equal(t, theirs.links, ours.links)
				bench.rollBack(t, before)
			})
		}
	}
}
