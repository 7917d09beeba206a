# Three machines boot systemd, and are deployed and repaired by the commands of the manual.
ip link add lan type bridge
ip addr add 192.0.2.254/24 dev lan
ip link set lan up
cd "$home"
latchkey init --hosts 192.0.2.1,192.0.2.2,192.0.2.3 --dir cluster >/dev/null
export LATCHKEY_ENDPOINTS=192.0.2.1:7001,192.0.2.2:7001,192.0.2.3:7001 LATCHKEY_CA_FILE=cluster/ca.pem LATCHKEY_TOKEN=$(cat cluster/admin.token)

machines=()
# on N runs the commands of its input as root on a machine.
on() { nsenter --all --target "${machines[$1]}" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin sh -ec "sudo() { \"\$@\"; }; cd /release; $(cat)"; }
diagnose() { on 3 <<<'journalctl -n 20 -u latchkey; systemctl --failed; systemctl list-jobs'; }

for n in 1 2 3; do
	ip netns add "kv$n"
	ip link add "kv$n" type veth peer eth0 netns "kv$n"
	ip link set "kv$n" master lan up
	ip -n "kv$n" addr add "192.0.2.$n/24" dev eth0
	ip -n "kv$n" link set eth0 up
	ip -n "kv$n" link set lo up

	# A machine has this one's /usr, and nothing else. Its data directory is a mount point.
	mkdir -p "kv$n"/{etc/systemd/system,usr/lib,release,local/bin} "disk$n"
	cp -P /bin /sbin /lib /lib64 "kv$n/"
	cp /usr/lib/os-release "kv$n/usr/lib/"
	echo root:x:0:0::/root:/bin/sh >"kv$n/etc/passwd"
	echo root:x:0: >"kv$n/etc/group"
	systemd-id128 new >"kv$n/etc/machine-id"
	for unit in getty.target dbus.socket dbus.service systemd-logind.service; do ln -s /dev/null "kv$n/etc/systemd/system/$unit"; done
	cp -r "$work/bin/latchkey" "$repo/deploy" "kv$n/release/"
	cp -r "cluster/192.0.2.$n" "kv$n/release/node"
	daemon "kv$n" systemd-nspawn --boot --directory "kv$n" --register no --keep-unit --console pipe --network-namespace-path "/run/netns/kv$n" \
		--bind-ro /usr --bind "$home/kv$n/local:/usr/local" --bind "$home/disk$n:/var/lib/latchkey"
	spawner=$!
	await pgrep -P $spawner -x systemd
	machines[n]=$(pgrep -P $spawner -x systemd)
	booted() { on "$n" <<<'systemctl is-active multi-user.target'; }
	await booted
	step "machine $n is deployed"
	from_manual operations.md install | on "$n" 2>>logs/install
done
await latchkey status
latchkey put greeting hello >/dev/null

step "a node dies, and is started again"
on 3 <<<'systemctl kill --signal KILL latchkey'
latchkey put greeting again >/dev/null
restarts() { on 3 <<<'systemctl show -P NRestarts latchkey'; }
await prints 1 restarts
await latchkey status
prints again latchkey get --endpoints 192.0.2.3:7001 greeting

step "a reload rereads the config"
on 3 <<<'systemctl reload latchkey'
journal() { on 3 <<<'journalctl -u latchkey'; }
await prints 'after SIGHUP' journal

step "a node is replaced"
from_manual operations.md replace | on 2
await latchkey status
latchkey verify >/dev/null

step "a backup is restored"
latchkey backup kv1/release/latchkey.bak >/dev/null
latchkey put greeting lost >/dev/null
for n in 1 2 3; do from_manual backups.md clear | on $n; done
on 1 <<<'latchkey restore latchkey.bak --config /etc/latchkey/latchkey.yaml' >/dev/null
for n in 1 2 3; do from_manual backups.md start | on $n; done
await latchkey status
prints again latchkey get greeting
