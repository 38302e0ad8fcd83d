# The distribution's nginx, serving TLS with a certificate from a CA of the node's own.
# Install nginx first, then: sudo nodectl apply -f examples/nginx
# Check it with: curl --cacert /etc/nginx/tls/ca.crt https://localhost:8443/
apiVersion: nodectl/v1

vars:
  port: "8443"

files:
  - path: /srv/www/index.html
    content: |
      <h1>Served over TLS</h1>
  - path: /etc/nginx/conf.d/site.conf
    expand: true
    content: |
      server {
          listen ${port} ssl;
          server_name localhost;
          ssl_certificate /etc/nginx/tls/site.crt;
          ssl_certificate_key /etc/nginx/tls/site.key;
          root /srv/www;
      }
    reloads: [nginx.service]

certificates:
  - name: ca
    type: ca
    commonName: site-ca
    cert: /etc/pki/site/ca.crt
    key: /etc/pki/site/ca.key
  - name: site
    type: server
    signer: ca
    commonName: localhost
    altNames: [localhost, 127.0.0.1]
    cert: /etc/nginx/tls/site.crt
    key: /etc/nginx/tls/site.key
    ca: /etc/nginx/tls/ca.crt
    # A renewal reloads nginx, and drops no connection.
    reloads: [nginx.service]

services:
  - name: nginx.service
    state: running
    enabled: true
    # A config that nginx rejects is put back before the running server sees it.
    validate: [/usr/sbin/nginx, -t]
    health:
      settle: 500ms
      http:
        url: https://127.0.0.1:${port}/
        ca: /etc/nginx/tls/ca.crt
        contains: Served over TLS
      timeout: 10s
