package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
)

// Lease is a coordination.k8s.io/v1 Lease.
type Lease struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              LeaseSpec `json:"spec"`
}

// LeaseSpec says who holds a Lease. With no Holder it is free.
type LeaseSpec struct {
	Holder   string            `json:"holderIdentity,omitempty"`
	Seconds  int32             `json:"leaseDurationSeconds,omitempty"`
	Acquired *metav1.MicroTime `json:"acquireTime,omitempty"`
	Renewed  *metav1.MicroTime `json:"renewTime,omitempty"`
}

// ErrLeaseRace means that someone else wrote a Lease first.
var ErrLeaseRace = errors.New("someone else changed the Lease")

// GetLease returns a Lease. One that does not exist yet comes back free, with no ResourceVersion.
func (c *Client) GetLease(ctx context.Context, namespace, name string) (*Lease, error) {
	object, err := c.Get(ctx, Leases, namespace, name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the Lease %s/%s: %w", namespace, name, err)
	}
	lease := NewLease(namespace, name)
	if object == nil {
		return lease, nil
	}
	return lease, Decode(object, lease)
}

// NewLease returns a free Lease, which PutLease creates.
func NewLease(namespace, name string) *Lease {
	return &Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: Leases.APIVersion(), Kind: Leases.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
	}
}

// Leases returns the selected Leases as they all were at one moment.
func (c *Client) Leases(ctx context.Context, query Query) (leases []*Lease, _ error) {
	var undecodable error
	err := c.Each(ctx, Leases, query, func(object *Object) bool {
		lease := &Lease{}
		leases, undecodable = append(leases, lease), Decode(object, lease)
		return undecodable == nil
	})
	return leases, errors.Join(err, undecodable)
}

// PutLease writes a Lease that GetLease returned, unless it has changed since,
// and brings it up to date for the next write.
func (c *Client) PutLease(ctx context.Context, lease *Lease) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(lease)
	if err != nil {
		return err
	}
	write := c.Update
	if lease.ResourceVersion == "" {
		write = c.Create
	}
	written, err := write(ctx, Leases, &Object{Object: fields})
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		err = ErrLeaseRace
	}
	if err != nil {
		return fmt.Errorf("cannot write the Lease %s/%s: %w", lease.Namespace, lease.Name, err)
	}
	return Decode(written, lease)
}

// DeleteLease removes a Lease, unless it has changed since it was read.
func (c *Client) DeleteLease(ctx context.Context, lease *Lease) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion}}
	_, err := c.write(ctx, Leases, lease.Namespace, func(ctx context.Context, api dynamic.ResourceInterface) (*Object, error) {
		return nil, api.Delete(ctx, lease.Name, options)
	})
	if apierrors.IsConflict(err) {
		err = ErrLeaseRace
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("cannot delete the Lease %s/%s: %w", lease.Namespace, lease.Name, err)
	}
	return nil
}

// Lock is a Lease used as a mutex. A holder that dies loses it after Duration,
// and may take it again at once.
type Lock struct {
	Namespace, Name, Holder string
	// Duration is in whole seconds. Patience is how long to wait for another holder.
	Duration, Patience time.Duration
	// Waiting, if set, is told of each holder that is waited for.
	Waiting func(holder string)
}

// WithLock runs work while holding a lock. If the lock is lost, work's context is cancelled.
func (c *Client) WithLock(ctx context.Context, lock Lock, work func(context.Context)) error {
	lease, err := c.acquire(ctx, lock)
	if err != nil {
		return err
	}
	held, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	finished, kept := make(chan struct{}), make(chan bool)
	go func() {
		err := c.renew(ctx, lease, lock.Duration, finished)
		if err != nil {
			lose(&AccessError{Err: fmt.Errorf("the Lease was lost: %w", err)})
		}
		kept <- err == nil
	}()
	work(held)
	close(finished)
	if <-kept {
		lease.Spec = LeaseSpec{}
		// If the Lease cannot be released, it expires.
		_ = c.PutLease(ctx, lease)
	}
	return nil
}

// acquire treats a Lease as expired once it has seen no renewal for its
// duration. It never reads the holder's timestamps, since clocks differ.
func (c *Client) acquire(ctx context.Context, lock Lock) (*Lease, error) {
	var last Lease
	var since time.Time
	for began := time.Now(); ; {
		lease, err := c.GetLease(ctx, lock.Namespace, lock.Name)
		if err != nil {
			return nil, err
		}
		if lease.ResourceVersion != last.ResourceVersion {
			since = time.Now()
		}
		holder := lease.Spec.Holder
		if holder == "" || holder == lock.Holder || time.Since(since) > time.Duration(lease.Spec.Seconds)*time.Second {
			now := new(metav1.NowMicro())
			lease.Spec = LeaseSpec{Holder: lock.Holder, Seconds: int32(lock.Duration.Seconds()), Acquired: now, Renewed: now}
			if err := c.PutLease(ctx, lease); !errors.Is(err, ErrLeaseRace) {
				return lease, err
			}
		} else if holder != last.Spec.Holder && lock.Waiting != nil {
			lock.Waiting(holder)
		}
		if time.Since(began) > lock.Patience {
			return nil, fmt.Errorf("cannot take the Lease %s/%s within %s: %s holds it", lock.Namespace, lock.Name, lock.Patience, holder)
		}
		last = *lease
		if err := Pause(ctx, lock.Duration/40); err != nil {
			return nil, err
		}
	}
}

// renew keeps a Lease until finished is closed. It gives up while a quarter of
// the duration is left, so that work stops before anyone else can begin.
func (c *Client) renew(ctx context.Context, lease *Lease, duration time.Duration, finished <-chan struct{}) error {
	for safeUntil := time.Now().Add(duration * 3 / 4); ; {
		select {
		case <-finished:
			return nil
		case <-time.After(duration / 4):
		}
		now := metav1.NowMicro()
		lease.Spec.Renewed = &now
		attempt, cancel := context.WithDeadline(ctx, safeUntil)
		err := c.PutLease(attempt, lease)
		cancel()
		if err == nil {
			safeUntil = now.Add(duration * 3 / 4)
		} else if errors.Is(err, ErrLeaseRace) || time.Until(safeUntil) < duration/4 {
			return err
		}
	}
}

// Pause waits between two polls. It fails if ctx ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
