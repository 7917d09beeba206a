package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"time"
)

// An Update is what one write did to the keys of a history.
type Update struct {
	Revision Revision
	// Time is the wall clock of the node that made the update, and By is the name of its
	// caller's token. Either may be missing.
	Time time.Time
	By   string
	// Expired is set if the update ended a TTL.
	Expired bool
	// Each of the Changes has its Previous. Truncated is set if they were too many to
	// send: a List at the revision before has the rest.
	Changes   []Change
	Truncated bool
}

// Before makes a history begin with the last update before revision r.
func Before(r Revision) ReadOption { return ReadOption{query: "before=" + r.text()} }

// BeforeTime makes a history begin with the last update made by a time.
func BeforeTime(t time.Time) ReadOption { return ReadOption{query: "before=" + timeText(t)} }

// A Cut is where a history ends, if older updates are gone.
type Cut struct {
	// Oldest is the revision after which the history was whole, or zero if nothing is gone.
	Oldest Revision
}

// NoteCut has a history fill in c once it has yielded its last update.
func NoteCut(c *Cut) ReadOption { return ReadOption{cut: c} }

// History yields the updates that changed a key, newest first, as far back as the node's
// history goes. It ends after the first error. Before and WithConsistency suit it.
func (c *Client) History(ctx context.Context, key string, options ...ReadOption) iter.Seq2[Update, error] {
	return c.history(ctx, "key="+url.QueryEscape(key), options)
}

// HistoryPrefix is History for all the keys that begin with prefix.
func (c *Client) HistoryPrefix(ctx context.Context, prefix string, options ...ReadOption) iter.Seq2[Update, error] {
	return c.history(ctx, "prefix="+url.QueryEscape(prefix), options)
}

func (c *Client) history(ctx context.Context, keys string, options []ReadOption) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		for options := options; ; {
			page, err := doJSON[struct {
				Items  []updateJSON `json:"items"`
				More   bool         `json:"more"`
				Oldest Revision     `json:"oldest_revision"`
			}](ctx, c, read(withOptions("/v1/history?"+keys, options), alone))
			if err != nil {
				yield(Update{}, err)
				return
			}
			for _, j := range page.Items {
				if !yield(Update{j.Revision, j.Time, j.By, j.Expired, j.changes(), j.Truncated}, nil) {
					return
				}
			}
			if !page.More || len(page.Items) == 0 {
				for _, o := range options {
					if o.cut != nil {
						o.cut.Oldest = page.Oldest
					}
				}
				return
			}
			options = replacing(options, Before(page.Items[len(page.Items)-1].Revision))
		}
	}
}

type updateJSON struct {
	eventJSON
	Time      time.Time `json:"time"`
	By        string    `json:"by"`
	Expired   bool      `json:"expired"`
	Truncated bool      `json:"truncated"`
}

// RevisionAt returns that of the last update made by a time, for AtRevision and the like. The error
// is ErrHistoryGone before Status.OldestTime, and ErrBadRequest where the nodes' clocks disagreed.
func (c *Client) RevisionAt(ctx context.Context, t time.Time) (Revision, error) {
	answer, err := doJSON[Status](ctx, c, read("/v1/revision?at="+timeText(t), alone))
	return answer.Revision, err
}

// Forgotten is the outcome of Forget.
type Forgotten struct {
	// Oldest is the revision at which the history was ended.
	Oldest Revision `json:"oldest_revision"`
	// Confirmed nodes have erased their files. Unconfirmed ones do so when they can.
	Confirmed   []NodeID `json:"confirmed"`
	Unconfirmed []NodeID `json:"unconfirmed"`
}

// Forget ends the history at the present, and has every node erase from its files the values that
// have been replaced or deleted. It needs an unlimited token, and waits for as long as a node is at work
// on that, whatever Config.Timeout is. A node that has not confirmed is no error, so check Unconfirmed.
func (c *Client) Forget(ctx context.Context) (Forgotten, error) { return c.forget(ctx, "") }

// ForgetBefore is Forget, but keeps the history from revision r on.
func (c *Client) ForgetBefore(ctx context.Context, r Revision) (Forgotten, error) {
	return c.forget(ctx, "?before="+r.text())
}

func (c *Client) forget(ctx context.Context, query string) (Forgotten, error) {
	return doJSON[Forgotten](ctx, c, request{message: message{method: http.MethodDelete, target: "/v1/history" + query}, manner: slow})
}
