//go:build !crashpoints

package crash

// Point marks a commit or an effect.
func Point(string) {}
