# Starts a Kubernetes with kubeadm's certificates, with Latchkey in place of etcd, and with a stand-in for a kubelet.
# Its one Node has no host name label, so the voters may share it.
address=192.0.2.1 pki=/etc/kubernetes/pki
ip link add lan type bridge
ip addr add $address/24 dev lan
ip link set lan up
ip route add default dev lan

for phase in certs kubeconfig; do
	kubeadm init phase $phase all --apiserver-advertise-address $address --kubernetes-version "$(kubeadm version -o short)" >>"$home/logs/kubeadm" 2>&1
done
export KUBECONFIG=/etc/kubernetes/super-admin.conf

from_manual kubernetes.md kubeadm yaml >"$home/latchkey.yaml"
LATCHKEY_NODE_DATA_DIR=/var/lib/store daemon store latchkey serve --config "$home/latchkey.yaml"
daemon apiserver kube-apiserver $(from_manual kubernetes.md apiserver text) \
	--advertise-address $address --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24 \
	--tls-cert-file $pki/apiserver.crt --tls-private-key-file $pki/apiserver.key --client-ca-file $pki/ca.crt \
	--requestheader-client-ca-file $pki/front-proxy-ca.crt --disable-admission-plugins TaintNodesByCondition \
	--service-account-issuer https://issuer.example --service-account-key-file $pki/sa.pub --service-account-signing-key-file $pki/sa.key

podman load -q -i "$work/image.tar" >/dev/null
podman network create --disable-dns --subnet 198.51.100.0/24 pods >/dev/null

await kubectl get --raw /readyz
daemon controllers kube-controller-manager --kubeconfig $KUBECONFIG --secure-port 0 --leader-elect=false --root-ca-file $pki/ca.crt --pvclaimbinder-sync-period 1s \
	--controllers '*,-node-lifecycle-controller' --flex-volume-plugin-dir "$home/plugins"
daemon scheduler kube-scheduler --kubeconfig $KUBECONFIG --secure-port 0 --leader-elect=false
printf '. {\n bind %s\n kubernetes cluster.local {\n  kubeconfig %s\n  ttl 1\n }\n}\n' $address $KUBECONFIG >"$home/Corefile"
daemon coredns coredns -conf "$home/Corefile"
echo "nameserver $address" >/etc/resolv.conf

kubectl create -f - >/dev/null <<END
apiVersion: v1
kind: Node
metadata: {name: rehearsal, labels: {kubernetes.io/os: linux}}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "20"}, conditions: [{type: Ready, status: "True"}]}
END
daemon pods python3 conformance/rehearsal/runpods.py $address

# With no kubelet, `kubectl exec -i POD -- COMMAND` goes to Podman.
kubectl() { if [[ $1 == exec ]]; then podman exec -i "$3" "${@:5}"; else command kubectl "$@"; fi; }
export -f kubectl

for n in {1..16}; do
	mkdir "/var/lib/volume$n"
	cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume$n}
spec:
  capacity: {storage: 40Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/volume$n}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}
END
done | kubectl create -f - >/dev/null
