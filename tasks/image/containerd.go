package image

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"nodectl/internal/node/command"
)

// namespace is where a kubelet looks for images.
const namespace = "k8s.io"

// The gRPC status codes that are answers rather than failures.
const (
	grpcOK       = "0"
	grpcNotFound = "5"
)

type containerd struct {
	socket
	// hosts has the mirrors and CAs of registries. The daemon reads it for the kubelet, but ctr needs a flag.
	hosts string
}

func newContainerd(root string) *containerd {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &containerd{newSocket(filepath.Join(root, "run/containerd/containerd.sock"), &protocols), filepath.Join(root, "etc/containerd/certs.d")}
}

func (c *containerd) has(ctx context.Context, reference Reference) (bool, error) {
	return c.call(ctx, "Get", reference)
}

func (c *containerd) remove(ctx context.Context, reference Reference) error {
	_, err := c.call(ctx, "Delete", reference)
	return err
}

// call makes a gRPC call to the image service. Both requests are a message whose
// field 1 is the name, and of the response only the status matters.
func (c *containerd) call(ctx context.Context, method string, reference Reference) (found bool, err error) {
	const stringField1, uncompressed = 1<<3 | 2, 0
	message := append(binary.AppendUvarint([]byte{stringField1}, uint64(len(reference))), reference...)
	frame := append(binary.BigEndian.AppendUint32([]byte{uncompressed}, uint32(len(message))), message...)
	header := http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "Containerd-Namespace": {namespace}}
	reply, err := c.ask(ctx, http.MethodPost, "/containerd.services.images.v1.Images/"+method, header, bytes.NewReader(frame))
	if err != nil {
		return false, err
	}
	// A response without a message has its status among the headers.
	field := func(name string) string { return cmp.Or(reply.trailer.Get(name), reply.header.Get(name)) }
	status := field("Grpc-Status")
	if status == grpcOK || status == grpcNotFound {
		return status == grpcOK, nil
	}
	text, _ := url.PathUnescape(field("Grpc-Message"))
	return false, fmt.Errorf("containerd answered with status %q: %s", status, text)
}

func (c *containerd) pull(ctx context.Context, reference Reference) error {
	ctr := []string{"ctr", "--address", c.path, "--namespace", namespace, "images", "pull"}
	if _, err := os.Stat(c.hosts); err == nil {
		ctr = append(ctr, "--hosts-dir", c.hosts)
	}
	// Output keeps the progress display out of the error.
	_, err := command.Output(ctx, pullTimeout, slices.Concat(ctr, []string{string(reference)}))
	if err != nil && reference.onLoopback() {
		// The kubelet and Docker speak plain HTTP to such a registry, and not every ctr falls back to it.
		_, err = command.Output(ctx, pullTimeout, slices.Concat(ctr, []string{"--plain-http", string(reference)}))
	}
	return err
}

func (c *containerd) load(ctx context.Context, archive io.Reader) error {
	return command.Options{Timeout: pullTimeout, Input: archive}.Run(ctx, "ctr", "--address", c.path, "--namespace", namespace, "images", "import", "-")
}
