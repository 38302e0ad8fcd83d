package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// AccessError means that every other call would fail too: there is no
// kubeconfig, the server is down, or it does not know the caller.
type AccessError struct {
	Err error
	// away is set if the server may answer later.
	away bool
}

func (e *AccessError) Error() string { return e.Err.Error() }
func (e *AccessError) Unwrap() error { return e.Err }

// NoAccess reports whether err is an AccessError.
func NoAccess(err error) bool {
	var access *AccessError
	return errors.As(err, &access)
}

// Unreachable reports whether a later call may succeed: the server is down, starting or overloaded.
func Unreachable(err error) bool {
	access, ok := errors.AsType[*AccessError](err)
	return ok && access.away || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsInternalError(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// Denied reports whether the caller lacks the right to make a call. Admission
// refuses with the same status, but is about the object and not the caller.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `User "`) && strings.Contains(err.Error(), " cannot ")
}

// explain says what went wrong in a user's terms. The server's status stays in
// the chain, so that apierrors.IsNotFound and the like work.
func explain(err error, server string, deadline time.Duration) error {
	transport, failed := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return &AccessError{away: true, Err: fmt.Errorf("cannot reach the API server at %s: no answer within %s", server, deadline)}
	case failed:
		return &AccessError{away: true, Err: fmt.Errorf("cannot reach the API server at %s: %w", server, transport.Err)}
	case apierrors.IsUnauthorized(err):
		return &AccessError{Err: fmt.Errorf("the API server at %s does not accept the kubeconfig's credentials, which may have expired: %w", server, err)}
	case Denied(err):
		return fmt.Errorf("the kubeconfig's user needs more RBAC rights: %w", err)
	}
	return err
}
