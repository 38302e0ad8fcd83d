# A failure on one host stops the play. Other hosts of its batch that are still on trial then revert too.
- name: Push a spec
  any_errors_fatal: true
  block:
    - name: Check the role's variables
      ansible.builtin.assert:
        that: nodectl_bundle | length > 0
        fail_msg: Set nodectl_bundle to the file that `nodectl bundle` wrote.
        quiet: true

    - name: Install nodectl
      ansible.builtin.copy:
        src: "{{ nodectl_binary }}"
        dest: "{{ nodectl_path }}"
        mode: "0755"
      diff: false
      when: nodectl_binary | length > 0
      register: nodectl_installed

    - name: Plan and apply
      ansible.builtin.include_tasks: "{{ 'check.yml' if ansible_check_mode else 'apply.yml' }}"
