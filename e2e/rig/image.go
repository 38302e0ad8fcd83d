package rig

import (
	_ "embed" // for the recipes
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

var (
	//go:embed image.sh
	imageScript string
	//go:embed layer.sh
	layerScript string
)

// SystemdVariable names the environment variable that chooses the systemd of every container in a run.
const SystemdVariable = "NODECTL_E2E_SYSTEMD"

// suites are the Debian releases that a container can run, by their version of systemd.
var suites = map[int]string{247: "bullseye", 252: "bookworm", 257: "trixie"}

// addQuadlet takes the generator out of podman's package. The rest of podman would add minutes and is never run.
const addQuadlet = `cd /tmp
apt-get -qq download podman
dpkg-deb --fsys-tarfile podman_*.deb | tar -C / -x ./usr/libexec/podman/quadlet ./usr/lib/systemd/system-generators/podman-system-generator
rm podman_*.deb`

// An image is a stack of folders that a node starts as, the top one first. A node writes to a folder of its own above them.
type image []string

// base is the lowest folder, which has the kernel and the ssh key.
func (i image) base() string { return i[len(i)-1] }

// lowerdir is the stack as overlayfs takes it.
func (i image) lowerdir() string { return strings.Join(i, ":") }

// systemdOfTheRun returns the version that SystemdVariable names, or 0 for that of this machine's release.
func systemdOfTheRun() (int, error) {
	text := os.Getenv(SystemdVariable)
	if text == "" {
		return 0, nil
	}
	version, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %q; set it to 247, 252 or 257", SystemdVariable, text)
	}
	return version, nil
}

// imageFor returns the image with a version of systemd, and a layer for each script.
func imageFor(systemd int, scripts ...string) (image, error) {
	recipe, err := recipeFor(systemd)
	if err != nil {
		return nil, err
	}
	root, err := cached(versioned("root", recipe), func(dir string) error {
		if err := need("mmdebstrap", "systemctl", "ssh"); err != nil {
			return err
		}
		return run(exec.Command("bash", "-c", recipe, "image.sh", dir))
	})
	if err != nil {
		return nil, err
	}
	if systemd == 257 {
		scripts = append([]string{addQuadlet}, scripts...)
	}
	stack := image{root}
	for _, script := range scripts {
		if stack, err = stack.withLayer(script); err != nil {
			return nil, err
		}
	}
	return stack, nil
}

// recipeFor returns image.sh, which builds this machine's release, or a copy that builds another release for containers.
func recipeFor(systemd int) (string, error) {
	if systemd == 0 {
		return imageScript, nil
	}
	suite, known := suites[systemd]
	if !known {
		return "", fmt.Errorf("there is no image with systemd %d; choose 247, 252 or 257", systemd)
	}
	release, err := os.ReadFile("/etc/os-release")
	if err != nil || strings.Contains(string(release), "VERSION_CODENAME="+suite+"\n") {
		return imageScript, err
	}
	edits := [][2]string{
		{`suite=$(. /etc/os-release && echo "$VERSION_CODENAME")`, "suite=" + suite},
		// The same mirror, without the suites of updates, which an old release no longer has.
		{`"$root" "$sources"`, `"$root" "deb $(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p) $suite main"`},
		{"linux-image-cloud-amd64 initramfs-tools", ""},
	}
	if suite == "bullseye" {
		edits = append(edits, [2]string{" dpkg-db-backup.timer", ""})
	}
	recipe := imageScript
	for _, edit := range edits {
		if !strings.Contains(recipe, edit[0]) {
			return "", fmt.Errorf("cannot adapt image.sh to %s: it no longer has %s", suite, edit[0])
		}
		recipe = strings.Replace(recipe, edit[0], edit[1], 1)
	}
	return recipe, nil
}

// withLayer adds a folder with all that a script changes when it runs inside the image.
func (i image) withLayer(script string) (image, error) {
	layer, err := cached(versioned("layer", i.lowerdir()+layerScript+script), func(dir string) error {
		return run(exec.Command("unshare", "--mount", "--propagation=private", "bash", "-c", layerScript, "layer.sh", i.lowerdir(), dir, script))
	})
	return append(image{layer}, i...), err
}

// disk returns the image's files as a disk for a vm.
func (i image) disk() (string, error) {
	name := "disk-" + strings.SplitN(filepath.Base(i[0]), "-", 2)[1]
	return cached(name, func(disk string) error {
		if err := need("mkfs.ext4"); err != nil {
			return err
		}
		if len(i) == 1 {
			return run(exec.Command("mkfs.ext4", "-q", "-d", i.base(), disk, "8G"))
		}
		const merge = `mount -t overlay -o "ro,lowerdir=$1" overlay /mnt; mkfs.ext4 -q -d /mnt "$2" 8G`
		return run(exec.Command("unshare", "--mount", "--propagation=private", "sh", "-ec", merge, "sh", i.lowerdir(), disk))
	})
}

// Prepare installs every tool and builds every image of CI now, rather than when a test first needs it.
func Prepare() error {
	if err := need("mmdebstrap", "systemctl", "ssh"); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		ours, err := imageFor(0)
		if err == nil {
			_, err = ours.disk()
		}
		return err
	})
	for systemd := range suites {
		group.Go(func() error {
			_, err := imageFor(systemd)
			return err
		})
	}
	for name := range tools {
		group.Go(func() error { return need(name) })
	}
	return group.Wait()
}
