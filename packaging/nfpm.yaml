# make dist sets ARCH, VERSION and STAGE.
name: nodectl
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The nodectl authors
license: Apache-2.0
description: |
  Transactions for a Linux node
  nodectl makes a node's files, services, mounts and certificates match a spec.
  It undoes a change that fails, resumes one that was cut off, and keeps a
  history that can be audited and rolled back.
recommends: [systemd, ca-certificates]

contents:
  - {src: "${STAGE}/${ARCH}", dst: /usr/bin/nodectl, expand: true, file_info: {mode: 0755}}
  - {src: "${STAGE}/units/*", dst: /usr/lib/systemd/system/, expand: true}
  - {src: "${STAGE}/share/man/man1/nodectl.1.gz", dst: /usr/share/man/man1/, expand: true}
  - {src: "${STAGE}/share/bash-completion/completions/nodectl", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${STAGE}/share/fish/vendor_completions.d/nodectl.fish", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  - {src: "${STAGE}/share/zsh/site-functions/_nodectl", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb}
  - {src: "${STAGE}/share/zsh/site-functions/_nodectl", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm}
  - {src: "${STAGE}/share/licenses/nodectl/LICENSE", dst: /usr/share/doc/nodectl/copyright, expand: true, packager: deb}
  - {src: "${STAGE}/share/licenses/nodectl/LICENSE", dst: /usr/share/licenses/nodectl/LICENSE, expand: true, packager: rpm, type: license}

# Nothing is enabled or started: that is for `nodectl install`.
scripts:
  postinstall: packaging/scripts/reload.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/reload.sh

rpm:
  # The name of the machine that built it would make every build differ.
  buildhost: localhost
