package client

import (
	"context"
	"iter"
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
