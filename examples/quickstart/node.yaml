# A small web service: its page, its unit, and a certificate from a CA of its own.
# Try it with no privileges: nodectl apply -f examples/quickstart --root /tmp/node
apiVersion: nodectl/v1

vars:
  port: "8080"

files:
  - path: /srv/hello/index.html
    content: |
      <h1>Hello from nodectl</h1>
  - path: /etc/hello/hello.env
    content: |
      PORT=${port}
    expand: true
    restarts: [hello.service]

services:
  - name: hello.service
    unit: |
      [Unit]
      Description=Serve a page

      [Service]
      EnvironmentFile=/etc/hello/hello.env
      ExecStart=busybox httpd -f -p 127.0.0.1:${PORT} -h /srv/hello
      DynamicUser=yes

      [Install]
      WantedBy=multi-user.target
    health:
      http: http://127.0.0.1:${port}/
      timeout: 10s

certificates:
  - name: ca
    type: ca
    commonName: hello-ca
    cert: /etc/hello/ca.crt
    key: /etc/hello/ca.key
  - name: hello
    type: server
    signer: ca
    commonName: hello
    altNames: [localhost, 127.0.0.1]
    cert: /etc/hello/tls.crt
    key: /etc/hello/tls.key
