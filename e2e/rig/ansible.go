package rig

import (
	"os/exec"
	"testing"
)

// AnsiblePlaybook prepares Debian's ansible-playbook to run in a network, with the roles in packaging/ansible.
func AnsiblePlaybook(t testing.TB, network *Network, args ...string) *exec.Cmd {
	t.Helper()
	home := t.TempDir()
	cmd := network.Command(Tool(t, "ansible-playbook"), args...)
	cmd.Env = append(cmd.Env,
		"LC_ALL=C.UTF-8", "ANSIBLE_HOME="+home, "ANSIBLE_NOCOLOR=1", "ANSIBLE_PIPELINING=1", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
		"ANSIBLE_ROLES_PATH="+Repo(t, "packaging/ansible/roles"),
	)
	return cmd
}
