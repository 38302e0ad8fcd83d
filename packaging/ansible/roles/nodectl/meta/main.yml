galaxy_info:
  author: nodectl
  description: Apply a nodectl bundle on trial, and confirm it only over a new connection
  license: Apache-2.0
  min_ansible_version: "2.14"
dependencies: []
