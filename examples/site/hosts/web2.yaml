tier: web
workers: 4
vhosts:
  - {name: www.example.com, aliases: [example.com]}
