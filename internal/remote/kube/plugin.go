package kube

import (
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"nodectl/internal/node/command"
)

// httpClientFor returns a client whose requests end with their contexts. client-go
// alone would wait for a kubeconfig's credential plugin for as long as that runs.
func httpClientFor(config *rest.Config) (*http.Client, error) {
	plugin := config.ExecProvider
	if plugin == nil {
		return rest.HTTPClientFor(config)
	}
	mark := command.NewMark()
	plugin.Env = append(plugin.Env, clientcmdapi.ExecEnvVar{Name: command.MarkVariable, Value: string(mark)})
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return &http.Client{Transport: pluginGuard{next: transport, program: plugin.Command, mark: mark}}, nil
}

// pluginGuard kills a credential plugin that outlasts a request.
type pluginGuard struct {
	next    http.RoundTripper
	program string
	mark    command.Mark
}

func (g pluginGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	type result struct {
		response *http.Response
		err      error
	}
	ctx := request.Context()
	answered, returned := make(chan result), make(chan struct{})
	go func() {
		defer close(returned)
		response, err := g.next.RoundTrip(request)
		select {
		case answered <- result{response, err}:
		case <-ctx.Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()
	select {
	case r := <-answered:
		return r.response, r.err
	case <-ctx.Done():
	}
	if g.killUntil(returned) {
		return nil, fmt.Errorf("the kubeconfig's credential plugin %s did not answer in time, and was stopped", g.program)
	}
	return nil, ctx.Err()
}

// killUntil reports whether it had to kill the plugin. It tries repeatedly, because
// requests queue for the plugin, and each starts it again when the one before has failed.
func (g pluginGuard) killUntil(returned <-chan struct{}) (killed bool) {
	giveUp := time.After(2 * time.Second)
	for {
		select {
		case <-returned:
			return killed
		case <-giveUp:
			return killed
		case <-time.After(20 * time.Millisecond):
			killed = g.mark.Kill() || killed
		}
	}
}
