# Three nodes on one machine, at 127.0.0.1:7001 to 7003. In this directory:
#   printf 'LATCHKEY_SECRET=%s\nLATCHKEY_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) >.env
#   docker compose up --build --wait
#   docker compose exec node1 latchkey status
# To serve etcd's API at 127.0.0.1:7301 to 7303, delete every "#etcd " mark below.
name: latchkey

x-node: &node
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 15s
  ulimits: {nofile: 65536}
  healthcheck:
    # The image has no curl. A read succeeds only on a node that is ready.
    test: [CMD, latchkey, list, --keys-only, --timeout=2s, healthcheck/]
    interval: 5s
    start_period: 30s

x-environment: &environment
  LATCHKEY_CLUSTER_SIZE: "3"
  LATCHKEY_CLUSTER_JOIN: node1:7201,node2:7201,node3:7201
  LATCHKEY_CLUSTER_SECRETS: ${LATCHKEY_SECRET:?put it in .env}
  LATCHKEY_AUTH_TOKENS: ${LATCHKEY_TOKEN:?put it in .env}
  #etcd LATCHKEY_ETCD_LISTEN: 0.0.0.0:2379
  # For commands that run inside the container.
  LATCHKEY_TOKEN: ${LATCHKEY_TOKEN:?put it in .env}
  GOMEMLIMIT: 1GiB

# No node depends on another: none is healthy until all three have met.
services:
  node1:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "1"
      LATCHKEY_HTTP_ADVERTISE: node1:7001
      #etcd LATCHKEY_ETCD_ADVERTISE: node1:2379
    ports:
      - "127.0.0.1:7001:7001"
      #etcd - "127.0.0.1:7301:2379"
    volumes: ["node1:/var/lib/latchkey"]
  node2:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "2"
      LATCHKEY_HTTP_ADVERTISE: node2:7001
      #etcd LATCHKEY_ETCD_ADVERTISE: node2:2379
    ports:
      - "127.0.0.1:7002:7001"
      #etcd - "127.0.0.1:7302:2379"
    volumes: ["node2:/var/lib/latchkey"]
  node3:
    <<: *node
    environment:
      <<: *environment
      LATCHKEY_NODE_ID: "3"
      LATCHKEY_HTTP_ADVERTISE: node3:7001
      #etcd LATCHKEY_ETCD_ADVERTISE: node3:2379
    ports:
      - "127.0.0.1:7003:7001"
      #etcd - "127.0.0.1:7303:2379"
    volumes: ["node3:/var/lib/latchkey"]

volumes:
  node1:
  node2:
  node3:
