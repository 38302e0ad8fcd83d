//go:build !crashpoints

// Package crash marks the moments at which tests kill a run. Without the
// crashpoints build tag the marks compile to nothing.
package crash

// Point marks a commit or an effect.
func Point(string) {}
