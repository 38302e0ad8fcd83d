package probe

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOneAttempt(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
		}
		fmt.Fprint(w, "all is well")
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	closed := httptest.NewServer(nil)
	closed.Close()

	for name, c := range map[string]struct {
		Probe
		problem string
	}{
		"trusted":       {Probe{HTTP: &HTTP{URL: server.URL, CA: ca, Contains: "well"}}, ""},
		"insecure":      {Probe{HTTP: &HTTP{URL: server.URL, Insecure: true}}, ""},
		"untrusted":     {Probe{HTTP: &HTTP{URL: server.URL}}, "certificate"},
		"another name":  {Probe{HTTP: &HTTP{URL: server.URL, CA: ca, ServerName: "other.test"}}, "other.test"},
		"no CA":         {Probe{HTTP: &HTTP{URL: server.URL, CA: os.DevNull}}, "holds no certificate"},
		"other text":    {Probe{HTTP: &HTTP{URL: server.URL, CA: ca, Contains: "bad"}}, "lacks the text"},
		"redirect":      {Probe{HTTP: &HTTP{URL: server.URL + "/moved", CA: ca}}, "status is 302"},
		"wanted status": {Probe{HTTP: &HTTP{URL: server.URL + "/moved", CA: ca, Status: 302}}, ""},
		"other status":  {Probe{HTTP: &HTTP{URL: server.URL, CA: ca, Status: 204}}, "200, not 204"},
		"open port":     {Probe{TCP: server.Listener.Addr().String()}, ""},
		"closed port":   {Probe{TCP: closed.Listener.Addr().String()}, "refused"},
		"command":       {Probe{Exec: []string{"true"}}, ""},
		"bad command":   {Probe{Exec: []string{"false"}}, "exit status 1"},
	} {
		if err := c.try(t.Context(), time.Minute); c.problem == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, c.problem, name)
		}
	}
}

func TestWait(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		} else if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	require.NoError(t, (&Probe{HTTP: &HTTP{URL: server.URL}}).Wait(t.Context(), nil))
	require.EqualValues(t, 3, calls.Load())

	secretive := strings.Replace(server.URL, "//", "//me:marker@", 1) + "/hang?token=marker"
	err := (&Probe{HTTP: &HTTP{URL: secretive}, Timeout: 50 * time.Millisecond}).Wait(t.Context(), nil)
	require.EqualError(t, err, "the probe of "+server.URL+"/hang did not pass within 50ms: there was no answer")

	died := errors.New("it died")
	require.Equal(t, died, (&Probe{Exec: []string{"false"}}).Wait(t.Context(), func(context.Context) error { return died }))
}
