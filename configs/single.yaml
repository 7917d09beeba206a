# One node on this machine:
#
#     latchkey serve --config configs/single.yaml
#
# Every key is optional, and each has its default here. A flag such as
# --lock.strategy beats a variable such as LATCHKEY_LOCK_STRATEGY, which beats
# this file. See docs/config.md.

node:
  id: 1                     # 1 to 65535, and unique in the cluster.
  # id_from: latchkey-0     # In place of id: a pod's name, whose ordinal plus one is the id.
  data_dir: data/node1      # Relative to the working directory. Made if missing.
  role: voter               # Or follower: it copies the data and serves clients, and never votes.

# To listen beyond loopback, set cluster.secrets, auth.tokens and http.tls. `latchkey init` makes them all.
http:
  listen: 127.0.0.1:7001
  # advertise: node1.example.com:7001   # Where others reach it, if not at listen.
  hosts: []                 # Further DNS names that a node without tokens answers to.
  plaintext: false          # True does without tls beyond loopback, for a mesh or a proxy that encrypts.
  # tls:                    # Renewed files are picked up within a second.
  #   cert_file: /etc/latchkey/cert.pem
  #   key_file: /etc/latchkey/key.pem
  #   client_ca_file: /etc/latchkey/ca.pem   # A client certificate's common name picks a token's name.
# etcd:                     # etcd's v3 API is off without this. It shares http.tls. See docs/etcd.md.
#   listen: 127.0.0.1:2379
#   advertise: node1.example.com:2379
peer:
  listen: 127.0.0.1:7101    # Links between nodes, over TCP.
gossip:
  listen: 127.0.0.1:7201    # Discovery and failure detection, over TCP and UDP.

cluster:
  size: 1                   # How many nodes found the cluster. Unused afterwards.
  join: []                  # Gossip addresses.
  secrets: []               # Encrypt gossip and links. Make one with: openssl rand -hex 24
  # secrets_file: secrets.txt   # In place of secrets: one on each line.
  lease: 40ms               # How long a node may answer reads without asking the others.

lock:                       # A saved change here needs no restart.
  # central, lamport, token-ring, ricart-agrawala, suzuki-kasami or synchronized-clocks.
  strategy: central
  max_delay: 2ms            # Only for synchronized-clocks, whose every write waits twice this.

storage:
  quota: 8GiB               # Beyond it, writes that add data get 507.
  history_age: 1h           # How far back past reads, watchers and stopped nodes reach.
  history: 128MiB           # This much history is kept, however old it is.

backup:
  to: ""                    # s3://bucket/path or a directory, for a continuous archive.
  recipients: []            # The public keys, from age-keygen, that can read it.
  plaintext: false          # Allows an archive without them.
  keep: 7d                  # How far back a restore can reach.

auth:                       # A saved change here needs no restart.
  tokens: []                # None means that the API is open. Or, for example:
  # tokens:
  #   - {name: admin, token: <16 characters or more>}
  #   - name: billing
  #     token_file: billing.token
  #     grants:
  #       - {prefix: billing/}
  #       - {prefix: shared/, read_only: true}

log:
  format: text              # Or json.
  level: info               # debug, info, warn or error.
  requests: notable         # Refusals and dangerous calls. Or none, writes or all.
  slow: 250ms               # A request that takes this long gets a warning. 0s logs none.

insecure: false             # True allows listening beyond loopback without secrets, tokens and TLS.
paths_from_config: false    # True makes the relative paths in this file start at its directory.
