//go:build nosync

package rootfs

// flush does nothing in this build, which exists to show that the power-cut test can fail.
func flush(int, bool) error { return nil }
