package spec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"nodectl/internal/config/spec/tree"
)

// osc is Gardener's OperatingSystemConfig. The doc tag of an unsupported field says what to do instead.
type osc struct {
	APIVersion string     `yaml:"apiVersion" enum:"extensions.gardener.cloud/v1alpha1"`
	Kind       string     `yaml:"kind"`
	Metadata   *tree.Node `yaml:"metadata"`
	Spec       struct {
		Type           string     `yaml:"type"`
		Class          string     `yaml:"class"`
		Purpose        string     `yaml:"purpose" enum:"provision,reconcile"`
		Units          []oscUnit  `yaml:"units"`
		Files          []oscFile  `yaml:"files"`
		CRIConfig      *oscCRI    `yaml:"criConfig"`
		InPlaceUpdates *tree.Node `yaml:"inPlaceUpdates" spec:"unsupported" doc:"nodectl does not update the operating system"`
		ProviderConfig *tree.Node `yaml:"providerConfig" spec:"unsupported" doc:"only the operating system's Gardener extension can read it; declare the files and units that it stands for"`
	} `yaml:"spec" spec:"required"`
	Status struct {
		Units []oscUnit `yaml:"extensionUnits"`
		Files []oscFile `yaml:"extensionFiles"`
	} `yaml:"status" spec:"lenient"`
}

type oscCRI struct {
	At           Position
	Name         string      `yaml:"name"`
	CgroupDriver string      `yaml:"cgroupDriver" enum:"systemd,cgroupfs"`
	Containerd   *Containerd `yaml:"containerd"`
}

type oscUnit struct {
	At        Position
	Name      string      `yaml:"name" spec:"required,unit"`
	Content   *string     `yaml:"content"`
	Enable    *bool       `yaml:"enable"`
	Command   string      `yaml:"command" enum:"start,restart,stop"`
	DropIns   []oscDropIn `yaml:"dropIns"`
	FilePaths []string    `yaml:"filePaths" spec:"path"`
}

type oscDropIn struct {
	At      Position
	Name    string `yaml:"name" spec:"required"`
	Content string `yaml:"content"`
}

type oscFile struct {
	At          Position
	Path        string       `yaml:"path" spec:"required,path"`
	Permissions *integerMode `yaml:"permissions"`
	HostName    string       `yaml:"hostName"`
	Content     oscContent   `yaml:"content" spec:"required"`
}

type oscContent struct {
	At     Position
	Inline *struct {
		At       Position
		Data     string `yaml:"data"`
		Encoding string `yaml:"encoding" enum:"b64,gzip+b64"`
	} `yaml:"inline"`
	SecretRef *struct {
		At      Position
		Name    string `yaml:"name" spec:"required"`
		DataKey string `yaml:"dataKey" spec:"required"`
	} `yaml:"secretRef"`
	ImageRef *struct {
		Image string `yaml:"image" spec:"required,line"`
		Path  string `yaml:"filePathInImage" spec:"required,line"`
	} `yaml:"imageRef"`
	TransmitUnencoded bool `yaml:"transmitUnencoded"`
}

func (o *oscContent) Check() error {
	c := checklist{at: o.At}
	c.refuse(len(c.given("inline", "secretRef", "imageRef")) != 1, "", "content: expected one of inline, secretRef and imageRef")
	return c.err()
}

// addOSC declares what gardener-node-agent would apply. The secrets are the Secret documents given beside it.
func (d *decoder) addOSC(s *Merged, n *tree.Node, secrets []*tree.Node) {
	var config osc
	d.decodeForeign(n, reflect.ValueOf(&config))
	if d.addCRI(s, config.Spec.CRIConfig) {
		// Gardener's runtimes, such as gVisor, are found only with this.
		config.Status.Units = append(config.Status.Units, oscUnit{At: config.Spec.CRIConfig.At.alone(), Name: "containerd.service", DropIns: []oscDropIn{{
			Name: "30-env_config.conf", Content: "[Service]\nEnvironment=\"PATH=/var/bin/containerruntimes:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\"\n",
		}}})
	}
	files := slices.Concat(config.Spec.Files, config.Status.Files)
	restarts := make(map[string][]string, len(files))
	for _, file := range files {
		restarts[file.Path] = nil
	}
	for _, unit := range mergeOSCUnits(config.Spec.Units, config.Status.Units) {
		service := d.oscService(unit)
		for _, path := range unit.FilePaths {
			if units, declared := restarts[path]; !declared && path != "" {
				d.fail(unit.At.Of("filePaths"), "filePaths: %s is not among the files of this OperatingSystemConfig", path)
			} else if !slices.Contains(units, service.Name) {
				restarts[path] = append(units, service.Name)
			}
		}
		d.addService(s, service)
	}
	for _, file := range files {
		if file.HostName == "" || matchesAny([]string{file.HostName}, d.fact(file.At.Of("hostName"), "node.hostname")) {
			d.addFile(s, d.oscFile(file, restarts[file.Path], secrets))
		}
	}
}

// addCRI reports whether the config has anything to say of containerd.
func (d *decoder) addCRI(s *Merged, cri *oscCRI) bool {
	switch {
	case cri == nil:
		return false
	case cri.Containerd == nil && cri.CgroupDriver == "":
		d.warnings.add(cri.At, cri.At.Errorf("criConfig has no settings, so the container runtime's configuration stays as it is"))
		return false
	case cri.Name != "containerd":
		d.fail(cri.At.Of("name"), "criConfig.name: expected containerd")
	case s.Containerd != nil:
		d.fail(cri.At, "containerd is configured here and at %s; remove one", s.Containerd.At)
	}
	s.Containerd = cmp.Or(cri.Containerd, &Containerd{At: cri.At})
	s.Containerd.CgroupDriver = cri.CgroupDriver
	return true
}

// oscKey is where gardener-node-agent's Secret has the config.
const oscKey = "osc.yaml"

// oscIn returns the config in a Secret, or nil after a problem.
func (d *decoder) oscIn(secret *tree.Node) *tree.Node {
	name, before := secret.TextAt("metadata", "name"), d.problems.count
	text := d.secretValue(positionOf(secret), []*tree.Node{secret}, name, oscKey)
	if d.problems.count > before {
		return nil
	}
	config := d.parseEmbedded(Input{Name: secret.Source.Name + " (" + oscKey + ")", Data: []byte(*text)})
	if config != nil && !isOSC(config) {
		d.problems.at(secret, "%s: expected an OperatingSystemConfig", oscKey)
		return nil
	}
	return config
}

// mergeOSCUnits lets an extension's unit override and add to the one of the same name.
func mergeOSCUnits(units, extensions []oscUnit) []oscUnit {
	byName := map[string]int{}
	for i, unit := range units {
		byName[unit.Name] = i
	}
	for _, extension := range extensions {
		i, found := byName[extension.Name]
		if !found {
			byName[extension.Name], units = len(units), append(units, extension)
			continue
		}
		unit := &units[i]
		unit.Enable, unit.Command, unit.Content = cmp.Or(extension.Enable, unit.Enable), cmp.Or(extension.Command, unit.Command), cmp.Or(extension.Content, unit.Content)
		unit.DropIns, unit.FilePaths = append(unit.DropIns, extension.DropIns...), append(unit.FilePaths, extension.FilePaths...)
	}
	return units
}

func (d *decoder) oscService(unit oscUnit) Service {
	// gardener-node-agent keeps its units private, since they may hold credentials.
	service := Service{Entry: Entry{At: unit.At}, Name: unit.Name, State: "running", Enabled: cmp.Or(unit.Enable, new(true)), Secret: true}
	if unit.Content != nil {
		service.Unit = nonEmpty(*unit.Content)
	}
	if !*service.Enabled || unit.Command == "stop" {
		service.State = "stopped"
	}
	for _, dropIn := range unit.DropIns {
		d.addDropIn(&service, dropIn.At, dropIn.Name, dropIn.Content)
	}
	return service
}

func (d *decoder) oscFile(given oscFile, restarts []string, secrets []*tree.Node) File {
	file := File{Entry: Entry{At: given.At}, Triggers: Triggers{Restarts: restarts}, Path: given.Path}
	file.Mode = d.foreignMode(given.At, "permissions", given.Permissions, new(Mode(0o600)))
	switch inline, reference := given.Content.Inline, given.Content.SecretRef; {
	case inline != nil && inline.Encoding != "":
		decoded, err := decodeBase64(inline.Data)
		if err != nil {
			d.fail(inline.At.Of("data"), "data: is not valid base64")
		} else if inline.Encoding == "gzip+b64" { // Older versions of Gardener write this.
			if decoded, err = d.gunzip(decoded); err != nil {
				d.fail(inline.At.Of("data"), "data: %w", err)
			}
		}
		file.Content = &decoded
	case inline != nil:
		file.Content = &inline.Data
	case given.Content.ImageRef != nil:
		file.Image, file.Member = given.Content.ImageRef.Image, given.Content.ImageRef.Path
	case reference != nil:
		file.Content, file.Secret = d.secretValue(reference.At, secrets, reference.Name, reference.DataKey), new(true)
	}
	return file
}

func (d *decoder) secretValue(at Position, secrets []*tree.Node, name, key string) (value *string) {
	var first *tree.Node
	for _, object := range secrets {
		found := cmp.Or(object.Get("stringData", key), object.Get("data", key))
		if object.TextAt("metadata", "name") != name || found == nil {
			continue
		}
		text, err := found.Text, error(nil)
		if object.Get("stringData", key) == nil {
			text, err = decodeBase64(text)
		}
		switch {
		case err != nil || found.Kind != tree.Scalar:
			d.problems.at(found, "%s: expected base64 under data, or text under stringData", key)
		case first != nil && text != *value:
			d.problems.at(found, "key %s of Secret %s is declared differently here and at %s; remove one", key, name, positionOf(first))
		}
		first, value = found, &text
	}
	if first == nil && name != "" && key != "" {
		d.fail(at, "secretRef: Secret %s with the key %s is missing; give it with another -f, as `kubectl -n kube-system get secret %[1]s -o yaml` prints it", name, key)
	}
	return value
}

func isOSC(n *tree.Node) bool {
	return n.TextAt("kind") == "OperatingSystemConfig" && strings.HasPrefix(n.TextAt("apiVersion"), "extensions.gardener.cloud/")
}
