- name: Hash what is to be sent
  ansible.builtin.stat:
    path: "{{ lookup('ansible.builtin.first_found', item) }}"
    follow: true
  loop: "{{ [nodectl_bundle] + nodectl_vars_files }}"
  delegate_to: localhost
  become: false
  register: nodectl_hashed

# Each push has a folder of its own. A timer that reads the last one would otherwise apply this one, with no trial.
- name: Name the push
  ansible.builtin.set_fact:
    nodectl_push: "{{ nodectl_dir }}/{{ [nodectl_hashed.results | map(attribute='stat.checksum'), nodectl_vars] | to_json(sort_keys=true) | hash('sha256') }}"

- name: Make its folder
  ansible.builtin.file:
    path: "{{ nodectl_push }}"
    state: directory
    mode: "0700"
  diff: false
  changed_when: false

- name: Plan
  ansible.builtin.import_tasks: plan.yml
  vars:
    nodectl_folder: "{{ nodectl_push }}"
    nodectl_program: "{{ nodectl_path }}"

# The change may cut this connection. nodectl goes on without it.
- name: Apply on trial
  ansible.builtin.command: >-
    {{ nodectl_path | quote }} apply --output json --quiet --reboot=false --try {{ nodectl_try | quote }} --message {{ nodectl_message | quote }}
    --expect {{ (nodectl_planned.stdout | from_json).planId }} {{ nodectl_flags }}
  changed_when: nodectl_applied.rc == 0 and (nodectl_applied.stdout | from_json).result == 'applied'
  ignore_unreachable: true
  register: nodectl_applied

# An open connection outlives most of the changes that lock a new one out.
- name: Drop the connection
  ansible.builtin.meta: reset_connection

- name: Log in afresh, or leave the host to revert
  ansible.builtin.wait_for_connection:
    timeout: "{{ nodectl_reconnect_seconds }}"

- name: Check that the spec is in force
  ansible.builtin.command: "{{ nodectl_path | quote }} status --output json"
  changed_when: false
  register: nodectl_status
  until: nodectl_status.rc != 0 or (nodectl_status.stdout | from_json).open is undefined
  retries: 120
  delay: 5
  failed_when: >-
    nodectl_status.rc != 0 or
    (nodectl_status.stdout | from_json).spec.identity | default('') != (nodectl_planned.stdout | from_json).spec.identity

- name: Confirm
  ansible.builtin.command: "{{ nodectl_path | quote }} confirm"
  changed_when: true
  when: (nodectl_status.stdout | from_json).trial | default(none) is mapping

- name: Keep the spec repaired
  ansible.builtin.command: "{{ nodectl_path | quote }} install --repair-only"
  changed_when: not (nodectl_status.stdout | from_json).timer.installed
  when: nodectl_timer | bool

# nodectl has stored the secrets, and what a rollback needs.
- name: Remove earlier pushes, and the files of the secrets
  ansible.builtin.command: >-
    find {{ nodectl_dir | quote }} -regextype posix-extended -mindepth 1 -maxdepth 2
    ( -regex '.*/[0-9a-f]{64}' ! -path {{ nodectl_push | quote }} -o -path {{ (nodectl_push ~ '/secret-*') | quote }} )
    -prune -exec rm -r {} +
  changed_when: false
