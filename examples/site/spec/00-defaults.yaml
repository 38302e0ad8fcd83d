apiVersion: nodectl/v1
# A host's file in hosts/ overrides these.
defaults:
  tier: none
  admins: []
  vhosts: []
  databases: []
  workers: auto
  db_clients: [127.0.0.1/32]
