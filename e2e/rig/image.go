package rig

import (
	_ "embed" // for the image's recipe
	"os/exec"

	"golang.org/x/sync/errgroup"
)

//go:embed image.sh
var imageScript string

// rootImage returns the folder that every node starts as. Nodes write to a layer of their own above it.
func rootImage() (string, error) {
	return cached(versioned("root", imageScript), func(dir string) error {
		if err := need("mmdebstrap", "systemctl", "ssh"); err != nil {
			return err
		}
		return run(exec.Command("bash", "-c", imageScript, "image.sh", dir))
	})
}

// diskImage returns the same files as a disk for a vm.
func diskImage() (string, error) {
	return cached(versioned("disk", imageScript), func(disk string) error {
		root, err := rootImage()
		if err != nil {
			return err
		}
		if err := need("mkfs.ext4"); err != nil {
			return err
		}
		return run(exec.Command("mkfs.ext4", "-q", "-d", root, disk, "8G"))
	})
}

// Prepare installs every tool and builds every image now, rather than when a test first needs it.
func Prepare() error {
	if err := need("mmdebstrap", "systemctl", "ssh"); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		_, err := diskImage()
		return err
	})
	for name := range tools {
		group.Go(func() error { return need(name) })
	}
	return group.Wait()
}
