package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
)

// maxBody is how much of an answer is searched for Contains.
const maxBody = 1 << 20

// HTTP is a GET that uses no proxy and follows no redirect.
type HTTP struct {
	URL string `json:"url"`
	// Status is 0 for any 2xx.
	Status   int    `json:"status,omitempty"`
	Contains string `json:"contains,omitempty"`
	// CA is the path of the certificates to trust in place of the system's.
	CA         string `json:"ca,omitempty"`
	ServerName string `json:"serverName,omitempty"`
	Insecure   bool   `json:"insecure,omitempty"`
}

func (h *HTTP) try(ctx context.Context) error {
	response, err := h.get(ctx)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		// Its text quotes the whole URL.
		err = wrapped.Err
	}
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch status := response.StatusCode; {
	case h.Status != 0 && status != h.Status:
		return fmt.Errorf("the status is %d, not %d", status, h.Status)
	case h.Status == 0 && status/100 != 2:
		return fmt.Errorf("the status is %d", status)
	case h.Contains == "":
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if bytes.Contains(body, []byte(h.Contains)) {
		return nil
	}
	if err == nil {
		err = errors.New("the answer lacks the text in `contains`")
	}
	return err
}

func (h *HTTP) get(ctx context.Context) (*http.Response, error) {
	config := &tls.Config{ServerName: h.ServerName, InsecureSkipVerify: h.Insecure}
	if h.CA != "" {
		pem, err := os.ReadFile(h.CA)
		if err != nil {
			return nil, fmt.Errorf("cannot read its ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("its ca %s holds no certificate", h.CA)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.URL, nil)
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, DisableKeepAlives: true, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return client.Do(request)
}

func (h *HTTP) shown() string {
	u, err := url.Parse(h.URL)
	if err != nil {
		return "a URL"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
