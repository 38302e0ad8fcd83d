package kube

import (
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ForKubeconfig is New for a kubeconfig that is in no file.
func ForKubeconfig(kubeconfig clientcmdapi.Config) *Client {
	load := clientcmd.NewNonInteractiveClientConfig(kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig
	return &Client{connect: sync.OnceValues(func() (*connection, error) { return connectTo(load) }), served: map[string][]Resource{}}
}
