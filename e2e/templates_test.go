//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/testing/templates"
)

// renderWithAnsible returns nil for a template that fails.
func renderWithAnsible(t *testing.T, site *templates.Site, all []string) (outputs []*string) {
	rig.Tool(t, "ansible-playbook")
	input, err := json.Marshal(all)
	require.NoError(t, err)
	python := exec.Command("/usr/bin/python3", rig.Repo(t, "e2e/testdata/render.py"), site.Folder)
	python.Stdin, python.Env = bytes.NewReader(input), append(os.Environ(), "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir())
	result := rig.Run(t, python)
	require.NoError(t, result.Err())
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &outputs))
	return outputs
}

// The unit tests hold nodectl to these cases. This holds the cases to Ansible.
func TestTheRecordedTemplatesAreAnsibles(t *testing.T) {
	t.Parallel()
	site := templates.Open(t, rig.Repo(t, "internal/config/jinja/testdata"))
	var all []string
	for _, c := range site.Cases {
		all = append(all, c.Template)
	}
	for i, output := range renderWithAnsible(t, site, all) {
		assert.Equal(t, &site.Cases[i].Output, output, all[i])
	}
}

// isUnrendered recognises what Ansible returns if Jinja fails while it works out constants, even in a branch that is not taken.
func isUnrendered(template, output string) bool {
	return output == strings.TrimPrefix(template, "#jinja2: lstrip_blocks: True\n")
}

// TEMPLATE_COUNT sets how many templates are generated.
func TestGeneratedTemplatesGiveAnsiblesBytesOrAnError(t *testing.T) {
	t.Parallel()
	site := templates.Open(t, rig.Repo(t, "internal/config/jinja/testdata"))
	count, err := strconv.Atoi(cmp.Or(os.Getenv("TEMPLATE_COUNT"), "5000"))
	require.NoError(t, err)
	var rendered, ours []string
	for seed := range uint64(count) {
		template := templates.Generate(seed)
		if output, err := site.Render(template); err == nil {
			rendered, ours = append(rendered, template), append(ours, output)
		} else {
			require.Regexp(t, `^t\.j2:\d+: `, err.Error())
		}
	}
	for i, theirs := range renderWithAnsible(t, site, rendered) {
		if theirs == nil {
			t.Errorf("%q fails in Ansible, and gives %.200q", rendered[i], ours[i])
		} else if *theirs != ours[i] && !isUnrendered(rendered[i], *theirs) {
			t.Errorf("%q gives %.200q, and in Ansible %.200q", rendered[i], ours[i], *theirs)
		}
	}
	t.Logf("%d of %d templates were rendered, and the others refused", len(rendered), count)
	// To refuse all would pass too.
	assert.Greater(t, len(rendered), count/3)
}

// roleInputs are what the roles' tasks and Ansible's facts would add to their defaults.
const roleInputs = `
ansible_facts:
  os_family: Debian
  distribution: Debian
  distribution_major_version: "12"
  distribution_version: "12"
  mounts: [{mount: /}, {mount: /home}]
  packages: {systemd: [{version: "252"}]}
ansible_processor_vcpus: 2
ansible_distribution_major_version: "12"
ansible_fips: false
ansible_role_name: role
nginx_user: www-data
postgresql_data_dir: /var/lib/postgresql/15/main
postgresql_bin_path: /usr/lib/postgresql/15/bin
sshd_version: "9.2"
ssh_host_key_files: [/etc/ssh/ssh_host_ed25519_key]
ssh_ciphers: [aes256-gcm@openssh.com, aes256-ctr]
ssh_macs: [hmac-sha2-512]
ssh_kex: []
item: {server_name: a.example.com www.a.example.com, server_name_redirect: old.example.com, root: /srv/a, extra_parameters: "gzip on;\nexpires 1h;\n", principals: [ops]}
`

func TestTheTemplatesOfRealRolesMatchAnsible(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(rig.Repo(t, "../shared/data/ansible-roles/*/templates/*.j2"))
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("the Ansible roles are not beside this repository")
	}
	dir := t.TempDir()
	inputs := filepath.Join(dir, "inputs.yaml")
	require.NoError(t, os.WriteFile(inputs, []byte(roleInputs), 0o600))
	varsOf := func(template string) []string {
		files, err := filepath.Glob(filepath.Dir(template) + "/../*/*.yml")
		require.NoError(t, err)
		return append(files, inputs)
	}
	var playbook strings.Builder
	for _, path := range paths {
		fmt.Fprintf(&playbook, "- {hosts: localhost, gather_facts: false, vars_files: [%s], tasks: [{template: {src: %s, dest: %s}}]}\n",
			strings.Join(varsOf(path), ", "), path, filepath.Join(dir, filepath.Base(path)))
	}
	require.NoError(t, os.WriteFile(dir+"/play.yaml", []byte(playbook.String()), 0o600))
	require.NoError(t, rig.Run(t, rig.AnsiblePlaybook(t, rig.NewNetwork(t), "-i", "localhost,", "-c", "local", dir+"/play.yaml")).Err())

	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			root, args := t.TempDir(), []string{"apply", "-f", "-"}
			for _, file := range varsOf(path) {
				args = append(args, "--vars", file)
			}
			nodectl := exec.Command(rig.Binary(t), slices.Concat(args, []string{"--root", root})...)
			nodectl.Stdin = strings.NewReader("files: [{path: /out, template: " + path + "}]")
			require.NoError(t, rig.Run(t, nodectl).Err())
			ours, err := os.ReadFile(root + "/out")
			require.NoError(t, err)
			theirs, err := os.ReadFile(filepath.Join(dir, filepath.Base(path)))
			require.NoError(t, err)
			assert.Equal(t, string(theirs), string(ours))
		})
	}
}
