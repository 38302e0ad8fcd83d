package swap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"nodectl/internal/node/host"
	"nodectl/internal/node/rootfs"
	"nodectl/internal/node/systemd"
	"nodectl/internal/storage/crash"
	"nodectl/tasks"
)

// preferFlag is SWAP_FLAG_PREFER of swapon(2): the flags' low bits are a priority.
const preferFlag = 0x8000

type kind struct {
	tasks.Codec[*Off, *state]
	host *host.Host
	// call is swapon(2) or swapoff(2).
	call           func(trap uintptr, path string, flags int) error
	fs             *rootfs.FS
	systemdVersion func(context.Context) (int, error)
}

// New returns the kind.
//
// Deprecated: It is internal to nodectl. Use builtin.Node.Kinds.
func New(h *host.Host) tasks.Kind {
	k := &kind{host: h, call: systemCall, fs: rootfs.New(h)}
	k.systemdVersion = func(ctx context.Context) (int, error) {
		manager := systemd.New(h, k.fs)
		defer manager.Close()
		return manager.Version(ctx)
	}
	return k
}

func systemCall(trap uintptr, path string, flags int) error {
	name, err := unix.BytePtrFromString(path)
	if err != nil {
		return err
	}
	for {
		// swapoff gives up at any signal, and the Go runtime sends its own.
		switch _, _, errno := unix.Syscall(trap, uintptr(unsafe.Pointer(name)), uintptr(flags), 0); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (*kind) Name() string { return "swap" }

func (k *kind) Observe(ctx context.Context, subjects []tasks.Subject) []tasks.Observation {
	seen, _, err := k.read()
	if slices.ContainsFunc(subjects, func(s tasks.Subject) bool { return s.Want != nil }) {
		seen.returns = k.waysBack(ctx, seen.Areas)
	}
	return slices.Repeat([]tasks.Observation{{State: seen, Err: err}}, len(subjects))
}

// read returns the areas in use, and how many KiB they hold.
func (k *kind) read() (seen *state, used int, err error) {
	seen = &state{}
	rows, err := k.table("swaps")
	if err != nil {
		return seen, 0, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for _, row := range rows[min(1, len(rows)):] {
		if len(row) != 5 {
			return seen, 0, fmt.Errorf("cannot read /proc/swaps: unexpected line %q", row)
		}
		held, heldErr := strconv.Atoi(row[3])
		priority, err := strconv.Atoi(row[4])
		if err := errors.Join(heldErr, err); err != nil {
			return seen, 0, fmt.Errorf("cannot read /proc/swaps: %w", err)
		}
		seen.Areas, used = append(seen.Areas, area{Path: unescape.Replace(row[0]), Priority: priority}), used+held
	}
	return seen, used, nil
}

// table returns the words of each line of a file in /proc. A kernel built without swap lacks its file.
func (k *kind) table(name string) ([][]string, error) {
	if k.host.Offline {
		return nil, nil
	}
	data, err := os.ReadFile(filepath.Join(k.host.Root, "proc", name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var rows [][]string
	for line := range strings.Lines(string(data)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows, err
}

// Vet refuses to turn off swap that holds more than fits in memory: the kernel would kill processes.
func (k *kind) Vet(_ context.Context, op tasks.Op) error {
	_, used, err := k.read()
	if err != nil || len(op.To.(*state).Areas) > 0 {
		return err
	}
	rows, err := k.table("meminfo")
	for _, row := range rows {
		if len(row) < 2 || row[0] != "MemAvailable:" {
			continue
		}
		if available, err := strconv.Atoi(row[1]); err == nil && available < used {
			return fmt.Errorf("cannot turn swap off: it holds %d MiB, and only %d MiB of memory are available; free some first", used>>10, available>>10)
		}
	}
	return err
}

func (k *kind) Apply(_ context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		if !k.host.Offline {
			errs[i] = k.apply(op.To.(*state))
		}
	}
	return errs
}

func (k *kind) apply(to *state) error {
	seen, _, err := k.read()
	if err != nil {
		return err
	}
	for _, a := range to.without(seen) {
		if err := k.turnOn(a); err != nil {
			return err
		}
		crash.Point("swap-on")
	}
	for _, a := range seen.without(to) {
		if err := k.call(unix.SYS_SWAPOFF, a.Path, 0); err != nil {
			return fmt.Errorf("cannot turn off the swap on %s: %w", a.Path, err)
		}
		crash.Point("swap-off")
	}
	return nil
}

func (k *kind) turnOn(a area) error {
	flags := 0
	if a.Priority >= 0 {
		flags = preferFlag | a.Priority
	}
	err := k.call(unix.SYS_SWAPON, a.Path, flags)
	// The file may have been deleted since, or the device given another use. Failing would block every later run.
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EBUSY) {
		k.host.Diagnostics.Warn(fmt.Sprintf("swap: %s is no longer a free swap area, and stays off: %v", a.Path, err))
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot turn on the swap on %s: %w", a.Path, err)
	}
	return nil
}
