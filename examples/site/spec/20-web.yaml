apiVersion: nodectl/v1
when: {vars: {tier: web}}
packages: [nginx]
files:
  - {path: /etc/nginx/nginx.conf, template: templates/nginx.conf.j2, reloads: [nginx.service]}
  - {path: /etc/nginx/conf.d, type: directory, purge: true, reloads: [nginx.service]}
  - path: "/etc/nginx/conf.d/${item.name}.conf"
    forEach: vhosts
    template: templates/vhost.conf.j2
    reloads: [nginx.service]
  - {path: "/srv/www/${item.name}", forEach: vhosts, type: directory}
services:
  - name: nginx
    state: running
    validate: [nginx, -t]
    health: {http: "http://127.0.0.1:8080/"}
