package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"

	"github.com/stretchr/testify/require"
)

// A request is logged as it arrives, before its answer, so a client that has finished is in the log in full.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: None, users: [system:apiserver]}
  - {level: Metadata}
`

// A Request is one line of the API server's audit log.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb      string `json:"verb"`
	URI       string `json:"requestURI"`
	UserAgent string `json:"userAgent"`
	User      struct {
		Name string `json:"username"`
	} `json:"user"`
	Object struct {
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
}

// Requests returns what the named users have asked so far, oldest first. It needs the Audit option.
func (k *Kube) Requests(users ...string) []Request {
	k.t.Helper()
	log, err := os.ReadFile(k.path("audit.log"))
	require.NoError(k.t, err)
	var requests []Request
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var request Request
		require.NoError(k.t, json.Unmarshal(line, &request))
		if slices.Contains(users, request.User.Name) {
			requests = append(requests, request)
		}
	}
	return requests
}
