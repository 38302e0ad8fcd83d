// Package kubeproxy expands a spec's kubeProxy into addons.
package kubeproxy

import "nodectl/internal/spec"

// Expand is pure.
func Expand(*spec.Spec) error { return nil }
