package httpapi

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/base/version"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// statusPage is the answer to GET /v1/status. Its durations are in seconds.
type statusPage struct {
	Node        cluster.NodeID   `json:"node"`
	Version     string           `json:"version"`
	ClusterID   string           `json:"cluster_id"`
	Ready       bool             `json:"ready"`
	Reason      string           `json:"reason,omitempty"`
	Source      cluster.NodeID   `json:"source,omitempty"`
	Epoch       cluster.Epoch    `json:"epoch"`
	Coordinator cluster.NodeID   `json:"coordinator"`
	Members     []cluster.NodeID `json:"members"`
	Roster      []cluster.NodeID `json:"roster"`
	Strategy    string           `json:"strategy"`
	Revision    kv.Revision      `json:"revision"`
	Oldest      kv.Revision      `json:"oldest_revision"`
	OldestTime  time.Time        `json:"oldest_time,omitzero"`
	Rules       int              `json:"rules"`
	Problems    []string         `json:"problems"`
	Digest      string           `json:"digest,omitempty"`
	Keys        int64            `json:"keys"`
	DataBytes   int64            `json:"data_bytes"`
	QuotaBytes  int64            `json:"quota_bytes"`
	ClockOffset float64          `json:"clock_offset"`
	ClockError  float64          `json:"clock_error"`
	Nodes       []nodeRow        `json:"nodes"`
	Elections   []electionRow    `json:"elections"`
	Access      accessRow        `json:"access"`
	Tokens      string           `json:"tokens_digest,omitempty"`
	Waiting     []string         `json:"restart_needed"`
	HeldBack    []holdupRow      `json:"held_back"`
	Archive     *archiveRow      `json:"archive,omitempty"`
}

type holdupRow struct {
	Caller   string `json:"caller"`
	Resource string `json:"resource"`
}

// heldBack shows a limited caller no other's name.
func (a *API) heldBack(caller auth.Caller) []holdupRow {
	rows := []holdupRow{}
	for _, h := range a.Limits.Holdups.Recent() {
		if caller.Unlimited() || h.Caller == caller.Name {
			rows = append(rows, holdupRow(h))
		}
	}
	return rows
}

// accessRow tells the caller what its own token allows. Its own fields repeat the first grant.
type accessRow struct {
	Name string `json:"name,omitempty"`
	grantRow
	Grants []grantRow `json:"grants"`
}

type grantRow struct {
	Prefix   string `json:"prefix"`
	ReadOnly bool   `json:"read_only"`
}

func accessOf(caller auth.Caller) accessRow {
	access := accessRow{Name: caller.Name, grantRow: grantRow{ReadOnly: caller.ReadOnly()}, Grants: grantsOf(caller)}
	if len(access.Grants) > 0 {
		access.grantRow = access.Grants[0]
	}
	return access
}

type nodeRow struct {
	ID     cluster.NodeID `json:"id"`
	HTTP   string         `json:"http"`
	Linked bool           `json:"linked"`
	Member bool           `json:"member"`
	Voter  bool           `json:"voter"`
	// Follower is set if it never votes, or serves from outside the view for now.
	Follower  bool        `json:"follower"`
	Revision  kv.Revision `json:"revision"`
	RoundTrip float64     `json:"round_trip"`
	Strategy  string      `json:"strategy"`
	Laggard   string      `json:"laggard,omitempty"`
}

type electionRow struct {
	Epoch       cluster.Epoch    `json:"epoch"`
	Cause       string           `json:"cause"`
	Node        cluster.NodeID   `json:"node"`
	Detail      string           `json:"detail"`
	Coordinator cluster.NodeID   `json:"coordinator"`
	Members     []cluster.NodeID `json:"members"`
	Strategy    string           `json:"strategy"`
	At          time.Time        `json:"at"`
	Took        float64          `json:"took"`
	Messages    map[string]int   `json:"messages"`
}

func (a *API) status(c *gin.Context, caller auth.Caller) *service.Problem {
	now, hasDigest := a.Service.Status(caller)
	view, quota := now.View, a.QuotaBytes
	page := statusPage{
		Node: now.Self.ID, Version: version.String(), Ready: now.Serving, Reason: now.Reason, Source: now.Source,
		Epoch: view.Epoch, Coordinator: view.Coordinator, Members: listOf(view.IDs()), Roster: listOf(view.Roster.IDs()),
		Rules: now.Usage.Rules.Format(), Strategy: view.Strategy, Revision: now.Usage.Revision, Oldest: now.Usage.Oldest, OldestTime: now.Usage.OldestTime.UTC(),
		Problems: listOf(problemsOf(&now, quota)),
		Keys:     now.Usage.Keys, DataBytes: now.Usage.Bytes, QuotaBytes: quota,
		ClockOffset: now.ClockOffset.Seconds(), ClockError: now.ClockError.Seconds(),
		Nodes: nodesOf(&now), Elections: []electionRow{}, Access: accessOf(caller), HeldBack: a.heldBack(caller),
	}
	waiting, problems := a.Report()
	page.Waiting, page.Problems = listOf(waiting), listOf(slices.Concat(page.Problems, problems, a.shadowed(caller)))
	a.describeArchive(&page)
	if hasDigest {
		page.Digest, page.Tokens = now.Usage.Digest.String(), a.Tokens.Fingerprint()
	}
	if now.Cluster != 0 {
		page.ClusterID = now.Cluster.String()
	}
	if view.Epoch == 0 {
		page.Strategy = now.Settings.Strategy
	}
	for _, e := range now.Elections {
		page.Elections = append(page.Elections, electionRow{
			Epoch: e.View.Epoch, Cause: e.Cause.Reason.String(), Node: e.Cause.Node, Detail: e.Cause.String(),
			Coordinator: e.View.Coordinator, Members: e.View.IDs(), Strategy: e.View.Strategy,
			At: e.At.UTC(), Took: e.Took.Seconds(), Messages: e.Sent,
		})
	}
	return a.respondJSON(c, page)
}

// listOf keeps an empty list from being JSON's null.
func listOf[T any](list []T) []T { return append([]T{}, list...) }

// nodesOf merges what the roster, gossip and the links know of each node.
func nodesOf(s *service.Status) []nodeRow {
	rows := map[cluster.NodeID]*nodeRow{}
	row := func(id cluster.NodeID) *nodeRow {
		if rows[id] == nil {
			_, voter := s.View.Roster.Holder(id)
			rows[id] = &nodeRow{ID: id, Voter: voter, Member: (s.Active || s.Source != 0) && s.View.Rank(id) >= 0}
		}
		return rows[id]
	}
	for _, id := range s.View.Roster.IDs() {
		row(id)
	}
	for _, a := range s.Addresses {
		// Of two live runs with one id, the linked one is the node.
		linked := slices.ContainsFunc(s.Peers, func(p service.PeerStatus) bool { return p.Linked && p.Member == a.Member })
		if r := row(a.ID); r.HTTP == "" || linked || a.Member == s.Self {
			r.HTTP, r.Follower = a.HTTPAddr, a.NeverVotes
		}
	}
	for _, p := range s.Peers {
		r := row(p.ID)
		r.Linked, r.RoundTrip, r.Revision, r.Strategy = p.Linked, p.RoundTrip.Seconds(), p.Applied, p.Settings.Strategy
		r.Follower = p.NeverVotes || p.Linked && p.Source != 0
		r.Voter = s.View.Roster.Has(p.Voter) // Not if it has lost its directory.
	}
	for _, cause := range s.Laggards {
		row(cause.Node).Laggard = cause.Reason.String()
	}
	self := row(s.Self.ID)
	self.Linked, self.Voter, self.Revision, self.Strategy = true, s.View.Roster.Has(s.Self.Voter), s.Usage.Revision, s.Settings.Strategy
	self.Follower = self.Follower || s.Source != 0

	var list []nodeRow
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		list = append(list, *rows[id])
	}
	return list
}

func problemsOf(s *service.Status, quotaBytes int64) []string {
	problems := s.Problems
	if s.DiskErr != nil {
		problems = append(problems, fmt.Sprintf("this node's disk is failing (%v); free space on it, or replace it", s.DiskErr))
	}
	for _, cause := range s.Laggards {
		if s.Active && s.View.Coordinator == s.Self.ID { // One voice is enough.
			problems = append(problems, fmt.Sprintf("node %d is kept out of the view until it keeps pace, because %s; "+
				"check its load, its disk and its network", cause.Node, cause))
		}
	}
	if percent := 100 * s.Usage.Bytes / quotaBytes; percent >= 90 {
		problems = append(problems, fmt.Sprintf("the data fills %d%% of storage.quota; delete keys, or raise it", percent))
	}
	return problems
}

// ready needs no token, so it keeps the reason to /v1/status.
func (a *API) ready(c *gin.Context) {
	if a.Service.Ready() {
		c.String(http.StatusOK, "ok\n")
		return
	}
	a.refuse(c, service.NotApplied.Because("this node does not serve now; GET /v1/status gives the reason"))
}
