// Package facts finds out what ${node.*} and `when` ask about the running node.
package facts

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
)

// Live returns a fact about the running node, such as node.hostname.
func Live(name string) (string, error) {
	switch name {
	case "node.hostname":
		hostname, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("cannot find node.hostname: %w", err)
		}
		return hostname, nil
	case "node.arch":
		return runtime.GOARCH, nil
	case "node.os", "node.osLike", "node.osVersion", "node.osCodename":
		return fromRelease("/", name)
	case "node.kernel":
		return kernelRelease()
	case "node.cpus":
		return onlineCPUs()
	case "node.memoryMiB":
		return memoryMiB()
	case "node.ip":
		// These addresses are reserved for documentation, so only a default route leads there.
		return sourceAddress(net.IPv4(203, 0, 113, 254), net.ParseIP("2001:db8:ffff:ffff::1"))
	}
	return "", fmt.Errorf("unknown fact %s", name)
}

// sourceAddress asks the kernel which address it would send from, for the first destination
// that has a route. Connecting a UDP socket picks the route and sends nothing.
func sourceAddress(destinations ...net.IP) (string, error) {
	for _, destination := range destinations {
		socket, err := net.DialUDP("udp", nil, &net.UDPAddr{IP: destination, Port: 9})
		if err != nil {
			continue
		}
		address, _, err := net.SplitHostPort(socket.LocalAddr().String())
		_ = socket.Close() // nothing was written
		return address, err
	}
	return "", errors.New("cannot find node.ip: the node has no default route; give it with --set node.ip=ADDRESS")
}
