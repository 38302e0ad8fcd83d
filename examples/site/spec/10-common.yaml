apiVersion: nodectl/v1
files:
  - {path: /etc/motd, template: templates/motd.j2}
  - path: /etc/ssh/sshd_config.d/site.conf
    source: files/sshd.conf
    validate: [/usr/sbin/sshd, -t, -f, "{}"]
    reloads: [ssh.service]
    when: {os: debian}
users:
  - name: "${item.name}"
    forEach: admins
    shell: /bin/bash
    sshAuthorizedKeys: "${item.ssh}"
