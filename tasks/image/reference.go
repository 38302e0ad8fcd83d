package image

import (
	"cmp"
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"sync"
)

// Reference is an image's full name, as containerd stores it and a kubelet asks for it.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
type Reference string

// grammar splits a reference into its registry, repository, tag and digest. The
// library that does this compiles its expressions at every start of the program.
var grammar = sync.OnceValue(func() *regexp.Regexp {
	const (
		registry  = `(?:(localhost|[A-Za-z0-9][A-Za-z0-9-]*(?:\.[A-Za-z0-9-]+)+|(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\]):[0-9]+)/)?`
		component = `[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*`
	)
	return regexp.MustCompile(`^` + registry + `(` + component + `(?:/` + component + `)*)(:\w[\w.-]*)?(@sha(?:256|512):[0-9a-f]+)?$`)
})

// ParseReference fills in what a short name such as "alpine" leaves out. A digest replaces a tag.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Compile.
func ParseReference(text string) (Reference, error) {
	match := grammar().FindStringSubmatch(text)
	if match == nil {
		return "", errors.New("it is not a reference such as quay.io/cilium/cilium:v1.18.2")
	}
	registry, repository, tag, digest := match[1], match[2], match[3], match[4]
	if algorithm, hex, ok := strings.Cut(digest, ":"); ok && len(hex) != map[string]int{"@sha256": 64, "@sha512": 128}[algorithm] {
		return "", errors.New("its digest has the wrong length")
	}
	if registry == "" || registry == "index.docker.io" {
		registry = "docker.io"
	}
	if registry == "docker.io" && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	return Reference(registry + "/" + repository + cmp.Or(digest, tag, ":latest")), nil
}

// onLoopback reports whether the registry is on the node itself.
func (r Reference) onLoopback() bool {
	registry, _, _ := strings.Cut(string(r), "/")
	if !strings.Contains(registry, ":") {
		registry += ":443"
	}
	address, err := netip.ParseAddrPort(registry)
	return strings.HasPrefix(registry, "localhost:") || err == nil && address.Addr().IsLoopback()
}
