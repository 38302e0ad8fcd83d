//go:build !crashpoints

package crash

// Point marks a commit or an effect.
func Point(string) {}

// WaveLimit returns the limit that it is given.
func WaveLimit(usual int) int { return usual }
