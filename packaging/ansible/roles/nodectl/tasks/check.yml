# Check mode plans from a scratch folder, and leaves nothing behind. /tmp may not allow programs to run.
- name: Plan without changing the host
  check_mode: false
  block:
    - name: Make a scratch folder
      ansible.builtin.tempfile:
        state: directory
        path: "{{ nodectl_dir | dirname }}"
        prefix: nodectl-check.
      changed_when: false
      register: nodectl_scratch

    - name: Send the new nodectl there
      ansible.builtin.copy:
        src: "{{ nodectl_binary }}"
        dest: "{{ nodectl_scratch.path }}/nodectl"
        mode: "0700"
      diff: false
      changed_when: false
      when: nodectl_installed is changed

    - name: Plan
      ansible.builtin.import_tasks: plan.yml
      vars:
        nodectl_folder: "{{ nodectl_scratch.path }}"
        nodectl_program: "{{ nodectl_scratch.path ~ '/nodectl' if nodectl_installed is changed else nodectl_path }}"
  always:
    - name: Remove the scratch folder
      ansible.builtin.file:
        path: "{{ nodectl_scratch.path }}"
        state: absent
      changed_when: false
      when: nodectl_scratch.path is defined
