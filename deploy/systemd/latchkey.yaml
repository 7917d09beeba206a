# /etc/latchkey/latchkey.yaml, for one of three machines.
# Replace the four names in capitals, and list your machines under `join`.
# To serve etcd's API on port 2379, delete the "#etcd " mark below.
node:
  id: NODE_ID
  data_dir: /var/lib/latchkey
http:
  listen: 0.0.0.0:7001
  advertise: THIS_HOST:7001
  # tls: {cert_file: /etc/latchkey/cert.pem, key_file: /etc/latchkey/key.pem}
#etcd etcd: {listen: "0.0.0.0:2379", advertise: "THIS_HOST:2379"}
peer:
  listen: 0.0.0.0:7101
  advertise: THIS_HOST:7101
gossip:
  listen: 0.0.0.0:7201
  advertise: THIS_HOST:7201
cluster:
  size: 3 # Only for founders. Leave it out on a node that joins later.
  join: [kv1.example.com:7201, kv2.example.com:7201, kv3.example.com:7201]
  secrets: ["CLUSTER_SECRET"]
auth:
  tokens:
    - {name: admin, token: "ADMIN_TOKEN"}
lock:
  strategy: central
