# Furnishes the namespaces of one part, and defines what the parts share.
set -euo pipefail

repo=$PWD
home=$work/$(basename "$0" .sh)
mkdir -p "$home"/{logs,lib,log,cache,etc,etc.work} "$work/bin"
export HOME_OF_USER=$HOME HOME=$home PATH=$work/bin:$PATH

hierarchies=$(findmnt -rno FSTYPE,FS-OPTIONS,TARGET -t cgroup,cgroup2)
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while read -r type options target; do
	mkdir -p "$target"
	mount -t "$type" -o "$options" "$type" "$target"
done <<<"$hierarchies"

mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t overlay -o "lowerdir=/etc,upperdir=$home/etc,workdir=$home/etc.work" overlay /etc
for dir in lib log cache; do mount --bind "$home/$dir" "/var/$dir"; done
mount --make-rshared /
hostname rehearsal
rm -f /etc/resolv.conf /etc/hosts
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 localhost rehearsal' >/etc/hosts
ip link set lo up

export CONTAINERS_CONF=$home/containers.conf
cat >"$CONTAINERS_CONF" <<END
[containers]
log_driver = "k8s-file"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$(ulimit -Hu):$(ulimit -Hu)"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
pull_policy = "never"
END

step() { echo "[${SECONDS}s] $*"; }

# diagnose may be redefined by a part.
diagnose() { :; }
trap '(($? == 0)) || { diagnose || true; tail -n 8 "$home"/logs/* 2>/dev/null | cut -c1-400; }' EXIT

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# daemon NAME COMMAND... runs until the part ends.
daemon() { "${@:2}" >>"$home/logs/$1" 2>&1 & }

# await COMMAND... repeats it until it succeeds, for up to two minutes.
await() {
	local end=$((SECONDS + 120)) said
	until said=$("$@" 2>&1); do
		((SECONDS < end)) || fail "$*: $said"
		sleep 0.5
	done
}

# prints TEXT COMMAND... succeeds if the command does, and has the text in its output.
prints() {
	local said
	said=$("${@:2}") && [[ $said == *"$1"* ]] && return
	echo "${*:2}: printed \"$said\", want \"$1\"" >&2
	return 1
}

# from_manual PAGE LABEL [LANGUAGE] prints the block of commands that has this label.
from_manual() { sed -n "/^ *\`\`\`${3:-sh} $2\$/,/^ *\`\`\`\$/{/\`\`\`/d;p}" "$repo/docs/$1" | grep . || fail "$1 has no block $2"; }
