package spec

import (
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Service is a systemd unit.
type Service struct {
	// Name has its suffix.
	Name string  `yaml:"name" spec:"required,unit,id" doc:"Any unit. .service is added where there is no suffix."`
	Unit *string `yaml:"unit" spec:"expandable" alias:"content,contents,definition" doc:"The unit file's text. Without it, an existing unit is adjusted."`
	// Template is unset once read, and Unit holds the result.
	Template string `yaml:"template" spec:"local,notEmpty" doc:"A Jinja template for the unit file's text: a path (relative to the spec file) or a URL."`
	// DropIns have names that end in .conf.
	DropIns map[string]string `yaml:"dropIns" spec:"expandable" doc:"Drop-ins, as file name and text."`
	// Expand is unset once read.
	Expand bool `yaml:"expand" doc:"Replace ${name} in unit and dropIns."`
	// State is empty where it was left out.
	State    string   `yaml:"state" spec:"expand" enum:"running,stopped,once,triggered" alias:"ensure" doc:"Default running with unit, and else as it is."`
	Creates  string   `yaml:"creates" spec:"path" doc:"With state once: do not run while this path exists."`
	Enabled  *bool    `yaml:"enabled" spec:"expand" doc:"Default true where unit has an [Install] section, and else as it is."`
	Passive  bool     `yaml:"passive" doc:"With unit: only install the text, and leave the unit's state and enablement as they are unless they are given."`
	Masked   *bool    `yaml:"masked" spec:"expand" alias:"mask" doc:"Mask or unmask the unit. Left out, it stays as it is."`
	Validate Command  `yaml:"validate" doc:"A command that must succeed before any start, restart or reload."`
	Timeout  Duration `yaml:"timeout" spec:"positive" doc:"The deadline for a start, stop, restart or reload."`
	Secret   bool     `yaml:"secret" doc:"Never show the unit's text or its drop-ins."`
	Health   *Health  `yaml:"health" alias:"healthCheck,healthcheck,probe" doc:"When the unit counts as up. none only starts it."`
	Reboot   bool     `yaml:"reboot" spec:"expand" doc:"A change to the unit's files or links takes effect with a reboot, and not with a restart."`

	Entry `yaml:",inline"`
}

func (s *Service) Check() error {
	c := s.begin()
	s.Expand = false
	c.refuse(len(c.given("unit", "template")) > 1, "template", "unit and template are given together; keep one")
	if s.Unit != nil {
		empty := strings.TrimSpace(*s.Unit) == ""
		c.refuse(empty, "unit", "unit: is empty, which systemd takes for a mask; write `masked: true` if that is meant")
		c.refuse(!empty && !hasSection(*s.Unit), "unit", "unit: expected a unit file's text with a line such as [Service]; write it under `unit: |`")
		c.refuse(strings.ContainsRune(*s.Unit, 0), "unit", "unit: cannot hold a NUL byte")
	}
	s.checkDropIns(&c)
	if s.Masked != nil && *s.Masked {
		c.refuse(s.Unit != nil, "unit", "a masked unit cannot have text: the mask takes the file's place")
		c.refuse(s.State == "running" || s.State == "once" || s.State == "triggered", "state", "a masked unit cannot run; remove state or masked")
		c.refuse(s.Enabled != nil && *s.Enabled, "enabled", "a masked unit cannot be enabled; remove enabled or masked")
	}
	c.refuse(s.Creates != "" && s.State != "once", "creates", "creates needs `state: once`")
	c.refuse(strings.Contains(s.Name, "@.") && (s.State == "running" || s.State == "once"), "state", "a template cannot run; declare an instance, such as name@one.service")
	return c.err()
}

func hasSection(text string) bool {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			return true
		}
	}
	return false
}

// checkDropIns also adds .conf, without which systemd would ignore the file.
func (s *Service) checkDropIns(c *checklist) {
	if len(s.DropIns) == 0 {
		s.DropIns = nil
	}
	for _, name := range slices.Sorted(maps.Keys(s.DropIns)) {
		text, full := s.DropIns[name], strings.TrimSuffix(name, ".conf")+".conf"
		inner := checklist{at: s.At.Of("dropIns")}
		_, taken := s.DropIns[full]
		inner.refuse(!isOneLine(name) || strings.Contains(name, "/") || full[0] == '.' || len(full) > 255, name, "dropIns: a name is a plain file name, such as 10-limits.conf")
		inner.refuse(taken && full != name, name, "dropIns: this name is given both with and without .conf; remove one")
		inner.refuse(strings.ContainsRune(text, 0), name, "dropIns: cannot hold a NUL byte")
		inner.refuse(strings.HasPrefix(text, "[") && !hasSection(text), name, "dropIns: the lines have run together; write the text under |")
		delete(s.DropIns, name)
		s.DropIns[full], c.found = text, append(c.found, inner.found...)
	}
}

// Health says when a unit counts as up.
type Health struct {
	At Position `yaml:"-"`
	// None is `health: none`.
	None   bool      `yaml:"-"`
	Settle *Duration `yaml:"settle" doc:"How long the unit must stay up. Default 2s."`
	Probe  `yaml:",inline"`
}

func (h *Health) FromText(text string) error {
	if h.None = text == "none"; !h.None {
		return errors.New("expected none, or a map with settle, http, tcp, exec or timeout")
	}
	return nil
}

func (h *Health) ToText() string {
	if h.None {
		return "none"
	}
	return ""
}

func (h *Health) Check() error {
	c := checklist{at: h.At}
	h.checkProbe(&c)
	return c.err()
}

// Probe is one of HTTP, TCP and Exec.
type Probe struct {
	HTTP    *HTTPProbe `yaml:"http" spec:"expand" alias:"url,httpGet" doc:"A URL that must answer with 2xx, or a map for more."`
	TCP     string     `yaml:"tcp" spec:"expand,line,notEmpty" doc:"A host:port that must accept a connection."`
	Exec    Command    `yaml:"exec" spec:"expand" alias:"command,cmd" doc:"A command that must succeed."`
	Timeout Duration   `yaml:"timeout" spec:"expand,positive" doc:"How long the probe is tried. Default 60s."`
}

func (p *Probe) checkProbe(c *checklist) {
	if given := c.given("http", "tcp", "exec"); len(given) > 1 {
		c.refuse(true, given[1], strings.Join(given, " and ")+" are given together; keep one probe, and put the other under checks")
	}
	c.refuse(c.at.Has("exec") && p.Exec == nil, "exec", "exec: expected a command, as a list of arguments")
	if p.TCP != "" {
		_, port, _ := net.SplitHostPort(p.TCP)
		number, err := strconv.ParseUint(port, 10, 16)
		c.refuse(err != nil || number == 0 || strings.ContainsAny(p.TCP, "/ "), "tcp", "tcp: expected host:port, such as 127.0.0.1:22 or [::1]:22")
	}
}

// HTTPProbe may be written as its URL alone.
type HTTPProbe struct {
	At         Position `yaml:"-"`
	URL        string   `yaml:"url" spec:"required,expand" doc:"An http:// or https:// URL. No proxy is used."`
	Status     int      `yaml:"status" spec:"expand,positive" doc:"The status to expect. Default any 2xx."`
	Contains   string   `yaml:"contains" spec:"expand" doc:"Text that the body must hold."`
	CA         string   `yaml:"ca" spec:"path" doc:"A PEM file on the node with the CAs to trust."`
	ServerName string   `yaml:"serverName" spec:"expand,line" doc:"The name that the server's certificate must have."`
	Insecure   bool     `yaml:"insecure" doc:"Do not verify the server's certificate."`
}

func (h *HTTPProbe) FromText(text string) error {
	h.URL = text
	return nil
}

func (h *HTTPProbe) Check() error {
	c := checklist{at: h.At}
	c.refuse(!isWebURL(h.URL), "url", "http: expected an http:// or https:// URL")
	c.refuse(h.Status != 0 && (h.Status < 100 || h.Status > 599), "status", "status: expected an HTTP status from 100 to 599")
	c.refuse(h.Insecure && h.CA != "", "ca", "ca has no effect with insecure; remove one")
	if strings.HasPrefix(h.URL, "http://") {
		c.forbid("needs an https:// URL", "ca", "serverName")
	}
	return c.err()
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// Check is a probe that must pass at the end of a run.
type Check struct {
	At    Position `yaml:"-"`
	Name  string   `yaml:"name" spec:"expand,line,id" doc:"What reports call the check."`
	Probe `yaml:",inline"`
}

func (k *Check) Check() error {
	c := checklist{at: k.At}
	c.refuse(c.given("http", "tcp", "exec") == nil, "", "a check needs http, tcp or exec")
	k.checkProbe(&c)
	return c.err()
}
