tier: db
databases: [app]
db_clients: [192.0.2.0/24]
