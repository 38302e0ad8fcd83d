package rootfs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/content"
)

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
	labelAttr  = "security.selinux"

	attrsLimit = 16 << 20
)

// attrs are extended attributes by name. Their JSON is a stored format.
type attrs map[string][]byte

func attrNames(list func([]byte) (int, error)) ([]string, error) {
	names, err := readSized(list)
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	return slices.DeleteFunc(strings.Split(string(names), "\x00"), func(name string) bool {
		// The kernel's integrity attributes hold for one content and inode, and would be false of another.
		return name == "" || name == "security.ima" || name == "security.evm"
	}), err
}

func readAttrs(path string) (attrs, error) {
	names, err := attrNames(func(buffer []byte) (int, error) { return unix.Llistxattr(path, buffer) })
	found := attrs{}
	for _, name := range names {
		value, err := readSized(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, name, buffer) })
		if err == nil {
			found[bytename.Escape(name)] = value
		} else if !errors.Is(err, unix.ENODATA) {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return found, err
}

// readSized calls one of the calls that tell their size when given no buffer.
func readSized(read func([]byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	if size, err = read(buffer); err != nil {
		return nil, err
	}
	return buffer[:size], nil
}

func (f *FS) storeAttrs(path string) (content.Digest, error) {
	found, err := readAttrs(path)
	if err != nil || len(found) == 0 {
		return "", err
	}
	data, err := json.Marshal(found)
	return f.host.Content.Add(data), err
}

// loadAttrs merges recorded sets of attributes. Later ones win.
func (f *FS) loadAttrs(ctx context.Context, digests ...content.Digest) (attrs, error) {
	merged := attrs{}
	for _, digest := range digests {
		if digest == "" {
			continue
		}
		var set attrs
		data, err := f.host.Content.Read(ctx, digest, attrsLimit)
		if err == nil {
			err = json.Unmarshal(data, &set)
		}
		if err != nil {
			return nil, fmt.Errorf("its recorded attributes: %w", err)
		}
		maps.Copy(merged, set)
	}
	return merged, nil
}

// lacksPrivilege is true of what an ordinary user cannot do under --root, and is not asked to.
func (f *FS) lacksPrivilege(err error) bool {
	// EINVAL is the answer to an ID that a user namespace does not map.
	return f.host.Offline && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL))
}

func (f *FS) setAttrs(wanted attrs, set func(name string, value []byte) error) error {
	for name, value := range wanted {
		// Some filesystems show a label that is the mount's, and take none.
		if err := set(bytename.Unescape(name), value); err != nil && !errors.Is(err, unix.ENOTSUP) && !f.lacksPrivilege(err) {
			return fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return nil
}

// wantedAttrs returns what a job's entry is to have. A change carries over those of what it replaces.
func (f *FS) wantedAttrs(ctx context.Context, j *job) (attrs, error) {
	if j.At != "" || j.now.Type != j.To.Type {
		return f.loadAttrs(ctx, j.To.Attrs)
	}
	return f.loadAttrs(ctx, j.To.Attrs, j.now.Attrs)
}

// removeOtherAttrs leaves the label, which SELinux does not let go.
func (f *FS) removeOtherAttrs(fd int, wanted attrs) error {
	names, err := attrNames(func(buffer []byte) (int, error) { return unix.Flistxattr(fd, buffer) })
	for _, name := range names {
		if _, stays := wanted[bytename.Escape(name)]; stays || name == labelAttr {
			continue
		}
		if err := unix.Fremovexattr(fd, name); err != nil && !errors.Is(err, unix.ENODATA) && !f.lacksPrivilege(err) {
			return fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return err
}

// setMetadata gives an open file or folder its owner, attributes and mode, in that
// order: chown clears setuid and capabilities, and an ACL sets mode bits.
func (f *FS) setMetadata(fd int, to Entry, wanted attrs) error {
	// Some filesystems, such as procfs, refuse even a call that would change nothing.
	var has unix.Stat_t
	if err := unix.Fchown(fd, int(to.UID), int(to.GID)); err != nil && !f.lacksPrivilege(err) &&
		(unix.Fstat(fd, &has) != nil || has.Uid != to.UID || has.Gid != to.GID) {
		return fmt.Errorf("owner %d:%d: %w", to.UID, to.GID, err)
	}
	if err := f.setAttrs(wanted, func(name string, value []byte) error { return unix.Fsetxattr(fd, name, value, 0) }); err != nil {
		return err
	}
	if err := unix.Fchmod(fd, to.Mode); err != nil && (unix.Fstat(fd, &has) != nil || has.Mode&^unix.S_IFMT != to.Mode) {
		return fmt.Errorf("mode %04o: %w", to.Mode, err)
	}
	return nil
}

// setLinkMetadata is setMetadata for the handle of a symlink, which has no mode.
func (f *FS) setLinkMetadata(handle int, to Entry, wanted attrs) error {
	if err := unix.Fchownat(handle, "", int(to.UID), int(to.GID), unix.AT_EMPTY_PATH); err != nil && !f.lacksPrivilege(err) {
		return fmt.Errorf("owner %d:%d: %w", to.UID, to.GID, err)
	}
	return f.setAttrs(wanted, func(name string, value []byte) error { return unix.Setxattr(handlePath(handle), name, value, 0) })
}
