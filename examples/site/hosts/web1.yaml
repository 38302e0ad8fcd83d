tier: web
vhosts:
  - {name: www.example.com, aliases: [example.com]}
  - {name: app.example.com, upstream: "127.0.0.1:3000"}
