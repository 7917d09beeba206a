# Prometheus scrapes a loaded cluster at etcd's port, and must have an answer for every panel and every alert.
cd "$home"
latchkey init --hosts 127.0.0.1,127.0.0.2,127.0.0.3 --etcd --dir cluster >/dev/null
export LATCHKEY_ENDPOINTS=127.0.0.1:7001,127.0.0.2:7001,127.0.0.3:7001 LATCHKEY_CA_FILE=cluster/ca.pem LATCHKEY_TOKEN=$(cat cluster/admin.token)
mkdir archive
for n in 1 2 3; do
	daemon "node$n" latchkey serve --config "cluster/127.0.0.$n/latchkey.yaml" --backup.to "$home/archive" --backup.plaintext
done
await latchkey status
await curl -fsS --cacert cluster/ca.pem -u ":$LATCHKEY_TOKEN" -X PUT 'https://127.0.0.1:7001/v1/quotas/team/?bytes=1GiB&keys=1000'

cat >prometheus.yaml <<END
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [$repo/deploy/prometheus/alerts.yaml]
scrape_configs:
  - job_name: latchkey
    scheme: https
    tls_config: {ca_file: cluster/ca.pem}
    authorization: {credentials_file: cluster/admin.token}
    static_configs: [{targets: ["127.0.0.1:2379", "127.0.0.2:2379", "127.0.0.3:2379"]}]
END
daemon prometheus prometheus --config.file prometheus.yaml --storage.tsdb.path series --web.listen-address 127.0.0.1:9090

etcd() { etcdctl --endpoints https://127.0.0.1:2379 --cacert cluster/ca.pem --user "admin:$LATCHKEY_TOKEN" "$@"; }
load() {
	for _ in {1..200}; do
		latchkey bench --callers 2 --duration 100ms --keys 100
		etcd put team/key value
		etcd get team/key --rev 99999999999999 || true # This call fails, and so does the next.
		latchkey get absent || true
	done
}
daemon load load

ask() { curl -fsS "http://127.0.0.1:9090/api/v1/$1" "${@:2}"; }
answers() { ask query --data-urlencode "query=$1" | jq -e 'any(.data.result[]; .value[1] != "NaN")'; }

step "every query of the dashboard has an answer"
queries=$(jq -r '.panels[].targets[]?.expr' "$repo/deploy/prometheus/dashboard.json" | sed 's/\$job/latchkey/g; s/\$__rate_interval/1m/g')
while read -r query; do await answers "$query"; done <<<"$queries"
! answers 'latchkey_misspelt' >/dev/null || fail "a metric that does not exist has an answer"

step "every alert is evaluated, and has series to judge"
healthy() { ask rules | jq -e '[.data.groups[].rules[].health] | unique == ["ok"]'; }
await healthy
# Without its comparisons, a rule's first clause gives the figure that it watches.
queries=$(ask rules | jq -r '.data.groups[].rules[].query | sub(" unless .*"; "") | gsub(" (>|<|==) "; " + ")')
while read -r query; do await answers "$query"; done <<<"$queries"
