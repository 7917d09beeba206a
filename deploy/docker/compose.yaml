# Three nodes on one machine, at 127.0.0.1:7001 to 7003, with etcd's API at 7301 to 7303. In this directory:
#   printf 'LATCHKEY_SECRET=%s\nLATCHKEY_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >.env
#   docker compose up --build --wait
#   docker compose exec node1 latchkey status
#
# The nodes announce those addresses, to which clients such as Patroni switch. If your clients are
# containers of this project, announce node1:7001, node1:2379 and so on in their place.
name: latchkey

x-node: &node
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  stop_grace_period: 15s
  healthcheck:
    # The image has no curl. A read succeeds only on a node that is ready.
    test: [CMD, latchkey, list, --endpoints=127.0.0.1:7001, --keys-only, --timeout=2s, healthcheck/]
    interval: 5s
    start_period: 30s

x-environment: &environment
  LATCHKEY_CLUSTER_SIZE: "3"
  LATCHKEY_CLUSTER_JOIN: node1:7201,node2:7201,node3:7201
  LATCHKEY_CLUSTER_SECRETS: ${LATCHKEY_SECRET:?put it in .env}
  LATCHKEY_AUTH_TOKENS: ${LATCHKEY_TOKEN:?put it in .env}
  LATCHKEY_ETCD_LISTEN: 0.0.0.0:2379
  # The ports are published on loopback only, so no token leaves this machine. Publish them further only with http.tls.
  LATCHKEY_HTTP_PLAINTEXT: "true"
  # For commands that run inside a container.
  LATCHKEY_ENDPOINTS: node1:7001,node2:7001,node3:7001
  LATCHKEY_TOKEN: ${LATCHKEY_TOKEN:?put it in .env}
  GOMEMLIMIT: 1GiB

# No node depends on another: none is healthy until all three have met.
services:
  node1:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "1"
      LATCHKEY_HTTP_ADVERTISE: 127.0.0.1:7001
      LATCHKEY_ETCD_ADVERTISE: 127.0.0.1:7301
    ports: ["127.0.0.1:7001:7001", "127.0.0.1:7301:2379"]
    volumes: ["node1:/var/lib/latchkey"]
  node2:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "2"
      LATCHKEY_HTTP_ADVERTISE: 127.0.0.1:7002
      LATCHKEY_ETCD_ADVERTISE: 127.0.0.1:7302
    ports: ["127.0.0.1:7002:7001", "127.0.0.1:7302:2379"]
    volumes: ["node2:/var/lib/latchkey"]
  node3:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "3"
      LATCHKEY_HTTP_ADVERTISE: 127.0.0.1:7003
      LATCHKEY_ETCD_ADVERTISE: 127.0.0.1:7303
    ports: ["127.0.0.1:7003:7001", "127.0.0.1:7303:2379"]
    volumes: ["node3:/var/lib/latchkey"]

volumes:
  node1:
  node2:
  node3:
