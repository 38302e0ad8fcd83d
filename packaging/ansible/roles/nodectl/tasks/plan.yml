- name: Send the bundle and the files of variables
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ nodectl_folder }}/{{ nodectl_index }}-{{ item | basename }}"
    mode: "0600"
  loop: "{{ [nodectl_bundle] + nodectl_vars_files }}"
  loop_control:
    index_var: nodectl_index
  diff: false
  changed_when: false
  register: nodectl_sent

- name: Send the host's variables
  ansible.builtin.copy:
    content: "{{ nodectl_vars | to_json }}"
    dest: "{{ nodectl_folder }}/vars.json"
    mode: "0600"
  diff: false
  changed_when: false

- name: Send the host's secrets
  ansible.builtin.copy:
    # nodectl drops one final line break. The filter keeps Ansible from reading the text as a list or a map.
    content: "{{ (item.value ~ nodectl_newline) | string }}"
    dest: "{{ nodectl_folder }}/secret-{{ item.key }}"
    mode: "0600"
  vars:
    nodectl_newline: "\n"
  loop: "{{ nodectl_secrets | dict2items }}"
  no_log: true
  diff: false
  changed_when: false

- name: Put the flags together
  ansible.builtin.set_fact:
    nodectl_flags: >-
      --file {{ nodectl_sent.results[0].dest | quote }}
      {% for sent in nodectl_sent.results[1:] %}--vars {{ sent.dest | quote }} {% endfor %}
      --vars {{ (nodectl_folder ~ '/vars.json') | quote }}
      {% for name in nodectl_secrets %}--secret {{ (name ~ '=' ~ nodectl_folder ~ '/secret-' ~ name) | quote }} {% endfor %}
      {% for key in nodectl_trust %}--trust {{ key | quote }} {% endfor %}
      {{ '--allow-release' if nodectl_allow_release | bool else '' }}

- name: Plan
  ansible.builtin.command: "{{ nodectl_program | quote }} plan --output json {{ nodectl_flags }}"
  changed_when: false
  register: nodectl_planned

- name: Describe the plan
  ansible.builtin.command: "{{ nodectl_program | quote }} plan {{ '' if ansible_diff_mode else '--summary' }} {{ nodectl_flags }}"
  changed_when: false
  when: ansible_check_mode or ansible_diff_mode
  register: nodectl_described

- name: Show the plan
  ansible.builtin.debug:
    msg: "{{ nodectl_described.stdout_lines + nodectl_described.stderr_lines }}"
  changed_when: ansible_check_mode and (nodectl_planned.stdout | from_json).result == 'planned'
  when: ansible_check_mode or ansible_diff_mode
