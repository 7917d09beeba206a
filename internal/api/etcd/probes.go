package etcd

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// A check is one of those that etcd's probes are made of. It returns why it fails, or "".
type check struct {
	name string
	run  func() string
}

// routeProbes adds etcd's probes. Those for liveness ask nothing of the other nodes,
// since restarting the survivors brings no majority back.
func (s *Server) routeProbes(routes *http.ServeMux) {
	local, sound := check{"serializable_read", s.checkAlive}, func() string { return "" }
	for path, checks := range map[string][]check{
		"/livez": {local},
		// A node with damaged data stops, and a follower serves every call, which etcd's learner does not.
		"/readyz": {{"data_corruption", sound}, local, {"linearizable_read", s.checkMajority}, {"non_learner", sound}},
	} {
		routes.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			excluded := r.URL.Query()["exclude"]
			probe(w, r, slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return slices.Contains(excluded, c.name) })...)
		})
		for _, c := range checks {
			routes.HandleFunc("GET "+path+"/"+c.name, func(w http.ResponseWriter, r *http.Request) { probe(w, r, c) })
		}
	}
	routes.HandleFunc("GET /health", s.serveHealth)
}

func (s *Server) checkAlive() string {
	if s.config.Service.Closing() {
		return rpctypes.ErrStopped.Error()
	}
	return ""
}

// checkMajority waits out an election, as a read does.
func (s *Server) checkMajority() string {
	if s.config.Service.CutOff() || s.config.Service.Sync() != nil {
		return "RAFT NO LEADER"
	}
	return s.checkAlive()
}

func probe(w http.ResponseWriter, r *http.Request, checks ...check) {
	var report strings.Builder
	failed := false
	for _, c := range checks {
		if reason := c.run(); reason != "" {
			failed = true
			fmt.Fprintf(&report, "[-]%s failed: %s\n", c.name, reason)
		} else {
			fmt.Fprintf(&report, "[+]%s ok\n", c.name)
		}
	}
	if failed {
		http.Error(w, report.String(), http.StatusServiceUnavailable)
		return
	}
	if !r.URL.Query().Has("verbose") {
		report.Reset()
	}
	_, _ = io.WriteString(w, report.String()+"ok\n") // It fails if the client has gone.
}

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) {
	run := s.checkMajority
	if r.URL.Query().Get("serializable") == "true" {
		run = s.checkAlive
	}
	code, reason := http.StatusOK, run()
	if reason != "" {
		code = http.StatusServiceUnavailable
	}
	respond(w, code, map[string]string{"health": strconv.FormatBool(reason == ""), "reason": reason})
}
