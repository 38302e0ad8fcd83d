package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// KubernetesVersion is the release of the Kubernetes programs that Tool returns.
const KubernetesVersion = "1.34.3"

var kubernetes = conda("kubernetes", "kubernetes-server="+KubernetesVersion, "kubernetes-client="+KubernetesVersion, "etcd")

// An installer returns the path of a program, which it first installs if need be.
type installer func(program string) (string, error)

var tools = map[string]installer{
	"etcd":                    kubernetes,
	"etcdctl":                 kubernetes,
	"kube-apiserver":          kubernetes,
	"kube-controller-manager": kubernetes,
	"kube-proxy":              kubernetes,
	"kube-scheduler":          kubernetes,
	"kubectl":                 kubernetes,
	"kubelet":                 kubernetes,
	"moto_server":             conda("moto", "moto", "flask", "flask-cors"),

	"docker-registry": unpacked("docker-registry", "usr/bin"),
	"promtool":        unpacked("prometheus", "usr/bin"),
	"cni":             unpacked("containernetworking-plugins", "usr/lib"),
	"docker":          unpacked("docker.io", "usr/bin"),
	"dockerd":         unpacked("docker.io", "usr/sbin"),

	"qemu-aarch64-static": unpacked("qemu-user-static", "usr/bin"),

	"age":                apt("age"),
	"age-keygen":         apt("age"),
	"ansible-playbook":   apt("ansible-core"),
	"minisign":           apt("minisign"),
	"git":                apt("git"),
	"ip":                 apt("iproute2"),
	"make":               apt("make"),
	"mkfs.ext4":          apt("e2fsprogs"),
	"mkfs.xfs":           apt("xfsprogs"),
	"mmdebstrap":         apt("mmdebstrap"),
	"openssl":            apt("openssl"),
	"qemu-img":           apt("qemu-utils"),
	"qemu-system-x86_64": apt("qemu-system-x86"),
	"rpm":                apt("rpm"),
	"ssh":                apt("openssh-client"),
	"systemctl":          apt("systemd"),
	"systemd-nspawn":     apt("systemd-container"),
	"xfs_io":             apt("xfsprogs"),
}

// Tool returns the path on this machine of a program from Debian or conda-forge, installing it if need be.
// "cni" is the folder of the CNI plugins.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := tool(name)
	require.NoError(t, err)
	return path
}

// AptTool is Tool for any other program of a Debian package.
func AptTool(t testing.TB, program, pkg string) string {
	t.Helper()
	path, err := apt(pkg)(program)
	require.NoError(t, err)
	return path
}

func tool(name string) (string, error) {
	install, known := tools[name]
	if !known {
		return "", fmt.Errorf("cannot install %s: add it to the tools in e2e/rig/tool.go", name)
	}
	return install(name)
}

func need(names ...string) error {
	for _, name := range names {
		if _, err := tool(name); err != nil {
			return err
		}
	}
	return nil
}

var aptUpdate = sync.OnceValue(func() error { return run(exec.Command("apt-get", "update", "-qq")) })

func aptGet(dir string, args ...string) error {
	return locked("apt", func() error {
		// One unreachable third-party source fails the update, and matters only if the package is then missing.
		stale := aptUpdate()
		cmd := exec.Command("apt-get", slices.Concat([]string{"-qq", "-o", "DPkg::Lock::Timeout=600"}, args)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if err := run(cmd); err != nil {
			return errors.Join(err, stale)
		}
		return nil
	})
}

func apt(pkg string) installer {
	return func(program string) (string, error) {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
		if err := aptGet("", "install", "--no-install-recommends", pkg); err != nil {
			return "", err
		}
		return exec.LookPath(program)
	}
}

// unpacked takes the files of a Debian package without installing it, which could start a daemon on this machine.
func unpacked(pkg, folder string) installer {
	return func(program string) (string, error) {
		dir, err := cached("deb-"+pkg, func(dir string) error {
			if err := os.Mkdir(dir, 0o755); err != nil {
				return err
			}
			if err := aptGet(dir, "download", pkg); err != nil {
				return err
			}
			return run(exec.Command("sh", "-ec", `cd "$0"; dpkg-deb -x ./*.deb .; rm ./*.deb`, dir))
		})
		return filepath.Join(dir, folder, program), err
	}
}

func conda(name string, packages ...string) installer {
	return func(program string) (string, error) {
		dir, err := cached(versioned(name, strings.Join(packages, " ")), func(dir string) error {
			if _, err := exec.LookPath("micromamba"); err != nil {
				return fmt.Errorf("%s comes from conda-forge: install micromamba first: %w", program, err)
			}
			create := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
			return locked("conda", func() error { return run(exec.Command("micromamba", append(create, packages...)...)) })
		})
		return filepath.Join(dir, "bin", program), err
	}
}
