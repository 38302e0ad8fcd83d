apiVersion: nodectl/v1
when: {vars: {tier: db}, os: debian, osVersion: 12}
packages: [postgresql]
files:
  - path: /etc/postgresql/15/main/pg_hba.conf
    template: templates/pg_hba.conf.j2
    owner: postgres
    mode: "0640"
    secret: false
    reloads: [postgresql@15-main.service]
services:
  - {name: postgresql@15-main, state: running, health: {tcp: "127.0.0.1:5432"}}
commands:
  - name: "database-${item}"
    forEach: databases
    user: postgres
    expand: true
    unless: [psql, -c, "", "${item}"]
    run: [createdb, "${item}"]
