// Package kube talks to a Kubernetes API server through client-go's dynamic
// client alone. The typed clients would more than double the binary, so the few
// fixed shapes that nodectl needs, such as discovery and Leases, are written out here.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"sync"
	"time"

	"github.com/blang/semver/v4"
	"github.com/go-logr/logr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"nodectl/internal/node/host"
)

const (
	readDeadline = 10 * time.Second
	// writeDeadline outlasts the 30 s that an admission webhook may take.
	writeDeadline = 35 * time.Second

	// A run is short, so it is the burst that counts. The server has its own fair queuing.
	requestsPerSecond, burst = 100, 500
)

// Client is safe for concurrent use. Every call has a deadline.
type Client struct {
	connect func() (*connection, error)

	mu     sync.Mutex
	served map[string][]Resource
}

type connection struct {
	server  string
	rest    rest.Interface
	dynamic dynamic.Interface
}

// New does no I/O: the kubeconfig is read by the first call.
func New(h *host.Host) *Client {
	return &Client{connect: sync.OnceValues(func() (*connection, error) { return connect(h) }), served: map[string][]Resource{}}
}

// silenceLogs keeps client-go off the terminal. What matters comes back as an error.
var silenceLogs sync.Once

func connect(h *host.Host) (*connection, error) {
	if h.Offline || h.NoNetwork {
		return nil, errors.New("cannot contact a cluster under --root or while validating")
	}
	return connectTo(func() (*rest.Config, error) { return loadConfig(h.Kubeconfig) })
}

func connectTo(load func() (*rest.Config, error)) (*connection, error) {
	silenceLogs.Do(func() { klog.SetLogger(logr.Discard()) })
	config, err := load()
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.WarningHandler = "nodectl", rest.NoWarnings{}
	config.QPS, config.Burst = requestsPerSecond, burst
	config = dynamic.ConfigFor(config)
	httpClient, err := httpClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return &connection{server: config.Host, rest: client, dynamic: dynamic.New(client)}, nil
}

// loadConfig falls back on a pod's own account. Unlike kubectl, it never guesses at a server on localhost.
func loadConfig(explicit string) (*rest.Config, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: explicit, Precedence: filepath.SplitList(os.Getenv("KUBECONFIG"))}
	if len(rules.Precedence) == 0 {
		rules.Precedence = usualKubeconfig()
	}
	loaded, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) && explicit == "" {
		if config, err := rest.InClusterConfig(); err == nil {
			return config, nil
		} else if !errors.Is(err, rest.ErrNotInCluster) {
			return nil, fmt.Errorf("there is no kubeconfig, and the pod's service account cannot be used: %w", err)
		}
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("cannot find a cluster in %v: give --kubeconfig or set KUBECONFIG", rules.GetLoadingPrecedence())
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return config, nil
}

func usualKubeconfig() []string {
	home, err := os.UserHomeDir()
	if err != nil {
		// A system service has no HOME.
		account, err := user.Current()
		if err != nil {
			return nil
		}
		home = account.HomeDir
	}
	return []string{filepath.Join(home, ".kube", "config")}
}

// call runs one request under a deadline, and explains its failure.
func (c *Client) call(ctx context.Context, deadline time.Duration, request func(context.Context, *connection) error) error {
	conn, err := c.connect()
	if err != nil {
		return &AccessError{Err: err}
	}
	limited, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if err = request(limited, conn); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return explain(err, conn.server, deadline)
}

// GetJSON decodes what the server has at a path, such as /version.
func (c *Client) GetJSON(ctx context.Context, path string, into any) error {
	var body []byte
	err := c.call(ctx, readDeadline, func(ctx context.Context, conn *connection) error {
		result := conn.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx)
		body, _ = result.Raw()
		return result.Error()
	})
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("cannot read the API server's answer for %s: %w", path, err)
	}
	return nil
}

// Version returns the server's version.
func (c *Client) Version(ctx context.Context) (semver.Version, error) {
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := c.GetJSON(ctx, "/version", &info); err != nil {
		return semver.Version{}, err
	}
	version, err := semver.ParseTolerant(info.GitVersion)
	if err != nil {
		return version, fmt.Errorf("cannot read the API server's version %q: %w", info.GitVersion, err)
	}
	return version, nil
}
