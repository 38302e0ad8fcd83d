// Package crash marks the moments at which tests kill a run. Without the
// crashpoints build tag the marks compile to nothing.
package crash
