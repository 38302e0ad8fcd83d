package spec

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// documents are those of a spec, by format.
type documents struct {
	// own are nodectl's documents, and those of kops after conversion.
	own []*tree.Node
	// foreign are OperatingSystemConfigs and Butane configs.
	foreign []*tree.Node
	// secrets are Kubernetes Secrets, which an OperatingSystemConfig may refer to.
	secrets []*tree.Node
}

func (d *decoder) parse(inputs []Input) (all documents) {
	size := 0
	for _, input := range inputs {
		if size += input.Size(); size > MaxSize {
			d.problems.add(Position{File: input.Name}, errors.New(tooLarge))
			return all
		}
	}
	for i, parsed := range tree.ParseAndPack(inputs, d.format.packFiles) {
		input, roots, problems := inputs[i], parsed.Documents, parsed.Problems
		if isCloudConfig(input.Data) {
			d.problems.add(Position{File: input.Name, Line: 1, Column: 1}, errors.New(cloudInitAdvice))
			continue
		}
		for _, problem := range problems {
			d.problems.add(Position{File: input.Name, Line: problem.Line, Column: problem.Column}, errors.New(problem.Message))
		}
		d.varsLost = d.varsLost || len(problems) > 0 && len(roots) == 0
		if len(inputs) > 1 && input.Frozen == "" && len(bytes.TrimSpace(input.Data)) == 0 {
			// This is what a failed `>` or a power cut leaves.
			d.warnings.add(Position{File: input.Name}, errors.New("the file is empty, so what it declared before is released; if that is meant, delete it"))
		}
		for _, root := range d.withoutKopsAddons(roots) {
			if root.Kind == tree.List && root.Source.JSON {
				// JSON has no other way to hold several documents.
				d.sort(&all, root.Items...)
			} else {
				d.sort(&all, root)
			}
		}
	}
	return all
}

func (d *decoder) sort(all *documents, nodes ...*tree.Node) {
	for _, n := range present(nodes) {
		version, kind := n.TextAt("apiVersion"), n.TextAt("kind")
		group, _, _ := strings.Cut(version, "/")
		switch {
		case n.Kind != tree.Map:
			d.problems.at(n, "a document is `key: value` lines that start with `apiVersion: %s`, but this is %s", APIVersion, n.Kind)
		case len(n.Items) == 0:
		case group == "nodectl":
			all.own = append(all.own, n)
		case kind == "Addons":
			all.own = append(all.own, d.kopsChannel(n)...)
		case isKops(n):
			d.sortKops(all, n)
		case isNodeupConfig(n):
			all.own = append(all.own, d.nodeupCAs(n))
		case isOSC(n) || isButane(n) || isIgnition(n):
			all.foreign = append(all.foreign, n)
		case version == "v1" && kind == "Secret" && cmp.Or(n.Get("data", oscKey), n.Get("stringData", oscKey)) != nil:
			d.sort(all, d.oscIn(n))
		case version == "v1" && kind == "Secret":
			all.secrets = append(all.secrets, n)
		case version == "v1" && kind == "List" && n.Get("items") != nil:
			d.sort(all, itemsOf(n.Get("items"))...)
		case kind == "MachineConfig":
			d.problems.at(n.Get("kind"), "an OpenShift MachineConfig is not supported, since its operator owns the node and would undo the changes; "+
				"elsewhere, give its spec.config, which is Ignition, as in `yq .spec.config`")
		case version == "" && slices.ContainsFunc(cloudInitKeys, func(key string) bool { return n.Get(key) != nil }):
			d.problems.at(n, cloudInitAdvice)
		case kind != "":
			d.refuseKind(n)
		case version == "" && d.hasNoSection(n):
			d.problems.at(n, "this has no `apiVersion: %s` and no section of a spec; a file of variables goes with --vars", APIVersion)
		default:
			all.own = append(all.own, n)
		}
	}
}

// hasNoSection reports whether no key of a document is one of a spec, or close to one.
func (d *decoder) hasNoSection(n *tree.Node) bool {
	_, whole := d.format.newDocument()
	l := layoutOf(whole.Type())
	for key := range n.Pairs() {
		if l.byKey[key.Text] != nil || l.meant(key.Text) != "" || key.Text == schemaKey || strings.HasPrefix(key.Text, "x-") {
			return false
		}
	}
	return true
}

func (d *decoder) refuseKind(n *tree.Node) {
	d.problems.at(n.Get("kind"), "kind %.60q with apiVersion %.60q is not supported; nodectl reads its own documents, a kops Cluster or Addons channel, "+
		"an OperatingSystemConfig, Butane and Ignition, and Kubernetes objects go under addons", n.TextAt("kind"), n.TextAt("apiVersion"))
}

const cloudInitAdvice = "this is a cloud-init config, which is not supported; in a document that starts with `apiVersion: " + APIVersion + "`, " +
	"write_files becomes files, runcmd becomes commands with a guard, and packages, groups and users keep their names"

// cloudInitKeys give a cloud-init config away that has lost its first line.
var cloudInitKeys = []string{"write_files", "runcmd", "bootcmd", "package_update", "package_upgrade", "ssh_authorized_keys"}

func isCloudConfig(data []byte) bool {
	data = bytes.TrimLeft(data, "\ufeff \t\r\n")
	return bytes.HasPrefix(data, []byte("#cloud-config")) && !bytes.Contains(data, []byte(APIVersion))
}
