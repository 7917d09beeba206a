# The image's config: one node, which starts once it has LATCHKEY_CLUSTER_SECRETS,
# LATCHKEY_AUTH_TOKENS, and either a certificate or LATCHKEY_HTTP_PLAINTEXT=true.
# Or mount a folder from `latchkey init` on /etc/latchkey, readable by user 65532.
# LATCHKEY_ETCD_LISTEN=0.0.0.0:2379 turns on etcd's API.
node:
  data_dir: /var/lib/latchkey
http:
  listen: 0.0.0.0:7001
peer:
  listen: 0.0.0.0:7101
gossip:
  listen: 0.0.0.0:7201
