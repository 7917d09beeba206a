package client

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A NodeID is a node's node.id.
type NodeID uint16

// Seconds is a duration as JSON carries it.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration {
	return time.Duration(math.Round(float64(s) * float64(time.Second)))
}

// Status is one node's account of itself and of the cluster.
type Status struct {
	Node    NodeID `json:"node"`
	Version string `json:"version"`
	// ClusterID is empty until the cluster is founded.
	ClusterID string `json:"cluster_id"`
	// Ready reports whether the node serves. If not, Reason says why.
	Ready  bool   `json:"ready"`
	Reason string `json:"reason,omitempty"`
	// Source is the member through which the node serves, if it is a follower. The
	// view that follows is then that member's.
	Source NodeID `json:"source,omitempty"`
	// Problems are in plain words, with what to do about them.
	Problems    []string `json:"problems"`
	Epoch       uint64   `json:"epoch"`
	Coordinator NodeID   `json:"coordinator"`
	// Members are in the present view. Roster has all the nodes that vote.
	Members  []NodeID `json:"members"`
	Roster   []NodeID `json:"roster"`
	Strategy string   `json:"strategy"`
	Revision Revision `json:"revision"`
	// OldestRevision is the lowest that AtRevision can read on this node.
	OldestRevision Revision `json:"oldest_revision"`
	// OldestTime is the same for AtTime, or zero if the history has no time.
	OldestTime time.Time `json:"oldest_time,omitzero"`
	Keys       int64     `json:"keys"`
	DataBytes  int64     `json:"data_bytes"`
	QuotaBytes int64     `json:"quota_bytes"`
	// TokensDigest is equal on nodes with the same auth.tokens. Only an unlimited token sees it.
	TokensDigest string `json:"tokens_digest,omitempty"`
	// HeldBack has the callers that the node has held to their share in the last minute.
	HeldBack []Holdup `json:"held_back,omitempty"`
	// RestartNeeded has the changed settings that wait for a restart.
	RestartNeeded []string `json:"restart_needed,omitempty"`
	// Nodes are all that this one knows of, itself included.
	Nodes []NodeStatus `json:"nodes"`
	// Access is what this client's token allows.
	Access Access `json:"access"`
	// Archive is set if the node has backup.to.
	Archive *ArchiveStatus `json:"archive,omitempty"`
}

// ArchiveStatus is what a node knows of the archive. Only the one that is Shipping knows the rest.
type ArchiveStatus struct {
	Shipping bool `json:"shipping"`
	// Revision is the latest that can be restored, and Lag is for how many seconds a later one has been lacking.
	Revision Revision `json:"revision"`
	Lag      float64  `json:"lag"`
}

// Access is a token's name, if it has one, and its grants.
type Access struct {
	Name   string  `json:"name,omitempty"`
	Grants []Grant `json:"grants,omitempty"`
}

// A Grant gives access to the keys and locks whose names begin with Prefix.
type Grant struct {
	Prefix   string `json:"prefix"`
	ReadOnly bool   `json:"read_only"`
}

// NodeStatus is what one node knows of another.
type NodeStatus struct {
	ID NodeID `json:"id"`
	// HTTP is the host and port of its API.
	HTTP string `json:"http"`
	// Linked reports whether the two hear each other, Member whether it is in the
	// view, and Voter whether it is on the roster.
	Linked bool `json:"linked"`
	Member bool `json:"member"`
	Voter  bool `json:"voter"`
	// Follower reports whether it never votes, or serves from outside the view for now.
	Follower  bool     `json:"follower"`
	Revision  Revision `json:"revision"`
	RoundTrip Seconds  `json:"round_trip"`
	// Strategy is the one that its config names.
	Strategy string `json:"strategy"`
	// Laggard says why it is kept out of the view for being slow, if it is: overdue,
	// slow_link or slow_disk.
	Laggard string `json:"laggard,omitempty"`
}

// Status returns the status of the first node that answers, ready or not. To ask
// a certain node, use a client with that endpoint alone.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return doJSON[Status](ctx, c, read("/v1/status", alone))
}

// A Digest is a hash of a replica's content. It is the same on all sound replicas
// at the same revision.
type Digest struct {
	Revision Revision `json:"revision"`
	Digest   string   `json:"digest"`
}

// Digest returns the digest of the first node that answers: as it was just after
// the update with the given revision, or as it is now if that is zero.
func (c *Client) Digest(ctx context.Context, at Revision) (Digest, error) {
	target := "/v1/digest"
	if at != 0 {
		target += "?revision=" + at.text()
	}
	return doJSON[Digest](ctx, c, read(target, alone))
}

// AdvanceRevision moves the cluster's revision up to atLeast or beyond, compacts etcd's API at
// atLeast, and returns the new revision. It needs an unlimited token. A repeat does no harm.
func (c *Client) AdvanceRevision(ctx context.Context, atLeast Revision) (Revision, error) {
	req := request{message: message{method: http.MethodPost, target: "/v1/revision?at_least=" + atLeast.text()}, manner: alone}
	answer, err := doJSON[Status](ctx, c, req)
	return answer.Revision, err
}

// backupSilence is how long a backup may stall once it has begun to arrive.
const backupSilence = 30 * time.Second

// A Backup is a consistent snapshot on its way from a node. Read it to its end,
// and close it. A download that is cut short fails with an error.
type Backup struct {
	io.ReadCloser
	Revision Revision
	// Size is the number of bytes to come.
	Size int64
}

// Backup begins a backup. Config.Timeout does not apply once a live node is
// preparing or sending it; ctx does.
func (c *Client) Backup(ctx context.Context) (*Backup, error) {
	req := read("/v1/backup", slow)
	req.streamed = true
	res, err := c.do(ctx, req)
	if err != nil {
		return nil, err
	}
	res.stream.conn.limits = limits{patience: backupSilence}
	return &Backup{res.stream, res.revision, res.length}, nil
}

// AddMember puts a node that has joined and caught up on the roster, and returns
// the roster.
func (c *Client) AddMember(ctx context.Context, id NodeID) ([]NodeID, error) {
	return c.changeRoster(ctx, http.MethodPut, id)
}

// RemoveMember takes a node off the roster for good, and returns the roster.
func (c *Client) RemoveMember(ctx context.Context, id NodeID) ([]NodeID, error) {
	return c.changeRoster(ctx, http.MethodDelete, id)
}

func (c *Client) changeRoster(ctx context.Context, method string, id NodeID) ([]NodeID, error) {
	req := request{message: message{method: method, target: "/v1/members/" + strconv.Itoa(int(id))}, manner: alone}
	req.patience = solePatience // It takes two views.
	res, err := c.do(ctx, req)
	var answer Status
	if res.repeated && method == http.MethodDelete && errors.Is(err, ErrNotFound) {
		answer, err = c.Status(ctx) // The earlier attempt has removed it.
	} else if res.repeated && res.status == http.StatusConflict {
		// What stands in the way may be the earlier attempt itself.
		err = &failure{ErrOutcomeUnknown, nil, strings.TrimPrefix(err.Error(), "latchkey: ") + "; an earlier attempt may yet succeed"}
	} else if err == nil {
		err = res.decode(&answer)
	}
	return answer.Roster, err
}

// A Holdup is a caller that has asked for more than its share of a resource.
type Holdup struct {
	Caller   string `json:"caller"`
	Resource string `json:"resource"`
}
