package rig

import (
	"testing"
	"time"
)

// Eventually calls check until it returns nil, and fails the test with its last error after the timeout.
// Unlike testify's, it calls check on the test's goroutine, so check may itself fail the test.
func Eventually(t testing.TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still not so after %s: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}
