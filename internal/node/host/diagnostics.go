package host

import "sync"

// Diagnostics collects the warnings of one run, and whether its spec is volatile.
// It is safe for concurrent use. A nil *Diagnostics discards everything.
type Diagnostics struct {
	mu       sync.Mutex
	warnings []string
	volatile bool
}

// Warn records something that the user should know and that does not stop the run.
func (d *Diagnostics) Warn(message string) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.warnings = append(d.warnings, message)
}

// TakeWarnings returns the warnings so far, and forgets them.
func (d *Diagnostics) TakeWarnings() []string {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	warnings := d.warnings
	d.warnings = nil
	return warnings
}

// MarkVolatile records that compiling the spec looked up something that can change while
// its documents and local sources stay the same. Such a spec is compiled again on every run.
func (d *Diagnostics) MarkVolatile() {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.volatile = true
}

// TakeVolatile reports whether MarkVolatile was called, and forgets it.
func (d *Diagnostics) TakeVolatile() bool {
	if d == nil {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	volatile := d.volatile
	d.volatile = false
	return volatile
}
