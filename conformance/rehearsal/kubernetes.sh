# Installs the chart against a real control plane, and repairs it by the commands of the manual.
diagnose() {
	kubectl get pods,pvc -A
	podman logs --tail 10 latchkey-0
}
step "a control plane"
. conformance/rehearsal/controlplane.sh

cd "$home"
ln -s "$repo/deploy" deploy
cat >values.yaml <<END
followers: {replicas: 1}
etcd: {enabled: true}
END
manual() { bash -euo pipefail -c "$(from_manual kubernetes.md "$1")" >>logs/manual 2>&1 || fail "the manual's block $1"; }
inside() { kubectl exec -i "$1" -- latchkey "${@:2}"; }
uid() { kubectl get pod "$1" -o 'jsonpath={.metadata.uid}{.metadata.deletionTimestamp}'; }
well() {
	await kubectl wait pod latchkey-{0,1,2} latchkey-follower-100 --for condition=Ready --timeout 5s
	await inside latchkey-0 status
}

step "the chart is installed"
manual install
well
inside latchkey-0 put greeting hello >/dev/null
inside latchkey-1 export | inside latchkey-follower-100 import >/dev/null

step "a client from elsewhere reaches the names that the nodes announce"
kubectl get secret latchkey-tls -o 'jsonpath={.data.ca\.crt}' | base64 -d >ca.pem
token=$(kubectl get secret latchkey -o 'jsonpath={.data.admin\.token}' | base64 -d)
outside() { etcdctl --endpoints https://latchkey-0.latchkey-peers.default.svc.cluster.local:2379 --cacert ca.pem --user "admin:$token" "$@" 2>&1; }
await prints latchkey-follower-100.latchkey-follower-peers outside endpoint status --cluster

step "with one voter down, a restart takes no other"
before=$(uid latchkey-1; uid latchkey-2)
kubectl cordon rehearsal >/dev/null
kubectl delete pod latchkey-0 >/dev/null
await prints Pending kubectl get pod latchkey-0
kubectl rollout restart statefulset/latchkey >/dev/null
deploy/kubernetes/restart latchkey >logs/restart 2>&1 &
restart=$!
await grep -q 'latchkey-0 is not ready' logs/restart
prints 'disruption budget' eval '! kubectl drain rehearsal --delete-emptydir-data --pod-selector apps.kubernetes.io/pod-index=2 --timeout 4s 2>&1'
await prints 2 kubectl get statefulset latchkey -o 'jsonpath={.status.observedGeneration}'
prints "$before" eval 'uid latchkey-1; uid latchkey-2'
inside latchkey-follower-100 put greeting again >/dev/null

step "it goes on once that is back, and an upgrade keeps the token and the authority"
kubectl uncordon rehearsal >/dev/null
wait $restart
[[ $(uid latchkey-1) != "${before:0:36}" ]] || fail "latchkey-1 was not restarted"
helm upgrade latchkey deploy/helm/latchkey -f values.yaml >/dev/null
prints "$(<ca.pem)" eval "kubectl get secret latchkey-tls -o 'jsonpath={.data.ca\.crt}' | base64 -d"

step "a volume is replaced"
volume() { kubectl get pvc data-latchkey-1 -o 'jsonpath={.spec.volumeName}'; }
old=$(volume)
manual replace
well
[[ $(volume) != "$old" ]] || fail "latchkey-1 has its old volume"
inside latchkey-1 verify >/dev/null

step "a backup is restored"
inside latchkey-0 backup - >latchkey.bak 2>/dev/null
inside latchkey-0 put greeting lost >/dev/null
manual restore
well
await prints again outside get greeting

step "the plain manifest is applied, by the commands at its top"
helm uninstall latchkey --wait >/dev/null
kubectl delete pvc,secret --all >/dev/null
sed -n 's/^#   //p' deploy/kubernetes/latchkey.yaml | bash -e >/dev/null
await inside latchkey-0 status
