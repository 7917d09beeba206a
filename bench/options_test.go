package main

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsMayFollowSuites(t *testing.T) {
	o, err := parse(strings.Fields("-rounds 2 locks -workloads watch,put growth peers -client go"))
	if err != nil || o.rounds != 2 || len(o.suites) != 3 || o.client != viaGo || !o.workloads.has("watch") || o.workloads.has("get") {
		t.Errorf("got %+v, %v", o, err)
	}
}

func TestNoArgumentsRunThePeers(t *testing.T) {
	if o, err := parse(nil); err != nil || len(o.suites) != 1 || o.suites[0].name != "peers" {
		t.Errorf("got %+v, %v", o.suites, err)
	}
}

func TestAMistakeNamesTheChoices(t *testing.T) {
	for args, want := range map[string]string{
		"pears":                 "peers, etcd",
		"-systems redis":        "latchkey-http-stale, nats",
		"peers -workloads ttl":  "counter, get",
		"-strategies paxos":     "token-ring",
		"-client curl":          "http, go",
		"-keys 0":               "must be positive",
		"locks -chart some.svg": "peers suite",
	} {
		if _, err := parse(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}

func TestRatiosAreToTheFasterPeer(t *testing.T) {
	b := &bench{}
	for subject, rate := range map[string]float64{viaHTTP: 90, viaGo: 124, etcd: 50, nats: 100} {
		s := sample{Workload: "put", Subject: subject}
		s.Rate = rate
		b.Samples = append(b.Samples, s)
	}
	b.tabulateRatios([]contest{{name: "put", title: "PUT"}}, "")
	want := []string{"PUT", "NATS KV", "0.90× level", "1.24× ahead"}
	if got := b.Tables[0].Rows[0]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
