# Docker's Compose runs the Compose file on Podman.
podman load -q -i "$work/image.tar" >/dev/null
for n in 1 2 3; do podman tag latchkey:v1.0.0 "docker.io/library/latchkey-node$n"; done
export DOCKER_HOST=unix:///run/podman.sock LATCHKEY_SECRET=a-secret-of-this-rehearsal LATCHKEY_TOKEN=a-token-of-this-rehearsal
export LATCHKEY_ENDPOINTS=127.0.0.1:7001,127.0.0.1:7002,127.0.0.1:7003
daemon podman podman system service --time 0 "$DOCKER_HOST"
await test -S /run/podman.sock
compose() { docker-compose --progress quiet -f deploy/docker/compose.yaml "$@"; }
diagnose() { compose logs --tail 10; }

step "three nodes form a cluster"
compose up --detach --no-build --pull never
await latchkey status
compose exec -T node1 latchkey status >/dev/null
podman healthcheck run latchkey-node1-1 # Podman leaves the timing of these to systemd.

step "import works in the image"
latchkey put greeting hello >/dev/null
latchkey export >"$home/export"
latchkey delete greeting >/dev/null
compose exec -T node2 latchkey import <"$home/export" >/dev/null
prints hello latchkey get greeting

step "the host reaches the addresses that the nodes announce"
prints 127.0.0.1:7303 etcdctl --endpoints 127.0.0.1:7301 member list
etcdctl --endpoints 127.0.0.1:7301 --user "any:$LATCHKEY_TOKEN" endpoint health --cluster 2>/dev/null

step "a node dies, and is started again"
kill -KILL "$(podman inspect -f '{{.State.Pid}}' latchkey-node3-1)"
latchkey put greeting again >/dev/null
await prints 1 podman inspect -f '{{.RestartCount}}' latchkey-node3-1
await latchkey status
prints again latchkey get --endpoints 127.0.0.1:7003 greeting

step "the data outlasts the containers"
compose down
compose up --detach --no-build --pull never
await prints again latchkey get greeting
