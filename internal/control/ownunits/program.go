package ownunits

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/durable"
)

// copyProgram gives a unit its own copy of nodectl: the run may replace the installed one, and a boot may clear its folder.
func copyProgram(to string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if err := durable.MkdirAll(filepath.Dir(to)); err != nil {
		return err
	}
	err = durable.Replace(to, func(temp *os.File) error {
		labelAsProgram(temp)
		_, err := io.Copy(temp, self)
		return errors.Join(err, temp.Chmod(0o700))
	})
	if err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(to))
}

// labelAsProgram gives a file the SELinux label of /usr/bin, since systemd may not run files with the
// label of /var/lib. It ignores errors: most nodes have no labels, and starting the unit is the real test.
func labelAsProgram(file *os.File) {
	const attribute = "security.selinux"
	label := make([]byte, 256)
	if size, err := unix.Getxattr("/usr/bin", attribute, label); err == nil {
		_ = unix.Fsetxattr(int(file.Fd()), attribute, label[:size], 0)
	}
}
