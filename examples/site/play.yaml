# ./ci.sh && ansible-playbook -i inventory.ini play.yaml --check --diff
- name: Push the site, one host at a time
  hosts: all
  serial: 1
  become: true
  gather_facts: false
  roles:
    - role: nodectl
      nodectl_binary: "{{ lookup('ansible.builtin.pipe', 'command -v nodectl') }}"
      nodectl_bundle: site.bundle
      nodectl_vars_files: ["hosts/{{ inventory_hostname }}.yaml"]
