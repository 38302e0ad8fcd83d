package spec

import "strings"

// Mount is a filesystem, mounted now and after every boot.
type Mount struct {
	Path   string `yaml:"path" spec:"required,path,id" alias:"where,target,mountpoint" doc:"The mount point. It is created if it is missing."`
	Type   string `yaml:"type" spec:"required,expand" alias:"fstype,fsType" doc:"The filesystem's type, such as bpf, tmpfs or ext4."`
	Source string `yaml:"source" spec:"expand,line" alias:"what,device,src" doc:"The device, or what else is mounted. Default the type."`
	// Options has one option an item.
	Options []string `yaml:"options" spec:"expand,line,notEmpty" alias:"opts" doc:"Mount options as in /etc/fstab, as a list or with commas."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`
}

func (m *Mount) Check() error {
	c := m.begin()
	c.refuse(m.Path == "/", "path", unmanagedRoot)
	c.refuse(m.Type != "" && !madeOf(m.Type, "._-+"), "type", "type: expected a filesystem type such as tmpfs or ext4")
	c.refuse(m.Type == "swap", "type", "type: swap is not mounted; declare a .swap unit under services")
	c.refuse(m.Type == "autofs", "type", "type: give the filesystem's own type, and the option x-systemd.automount")
	var options []string
	for _, list := range m.Options {
		c.refuse(strings.Count(list, `"`)%2 != 0, "options", "options: a double quote is not closed")
		options = append(options, splitOptions(list)...)
	}
	m.Options = options
	// A unit file cannot carry these: it trims spaces, and a final backslash joins the next line.
	fits := func(text string) bool { return text == strings.TrimSpace(text) && !strings.HasSuffix(text, `\`) }
	const advice = ": cannot start or end with a space, or end with a backslash"
	c.refuse(!fits(m.Path), "path", "path"+advice)
	c.refuse(!fits(m.Source), "source", "source"+advice)
	c.refuse(!fits(strings.Join(options, ",")), "options", "options"+advice)
	return c.err()
}

// splitOptions splits at commas, but not inside quotes, where an SELinux context has them.
func splitOptions(list string) (options []string) {
	quoted, start := false, 0
	for i, r := range list + "," {
		if r == '"' {
			quoted = !quoted
		}
		if r != ',' || quoted {
			continue
		}
		if option := strings.TrimSpace(list[start:i]); option != "" {
			options = append(options, option)
		}
		start = i + 1
	}
	return options
}
