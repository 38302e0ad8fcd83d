# The bundle to apply: a path on the controller, as `nodectl bundle` writes it.
nodectl_bundle: ""
# The binary to install: a path on the controller. Leave it empty where a package has installed nodectl.
nodectl_binary: ""
nodectl_path: "{{ '/usr/local/bin/nodectl' if nodectl_binary else '/usr/bin/nodectl' }}"

# Files for --vars, as paths on the controller. One that ends in .age is decrypted on the host.
nodectl_vars_files: []
# The host's variables. They override those files.
nodectl_vars: {}
# Variables for --secret, as name and value. This is the place for what comes from Ansible Vault.
nodectl_secrets: {}
# Public keys for --trust, as text.
nodectl_trust: []

# A change reverts after this long, unless Ansible can log in afresh within nodectl_reconnect_seconds.
nodectl_try: 3m
nodectl_reconnect_seconds: 60
nodectl_message: from Ansible
nodectl_allow_release: false

# Install a timer that repairs drift and starts no new spec.
nodectl_timer: true
# Where the host keeps what it was sent.
nodectl_dir: /var/lib/nodectl-push
