package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
)

// List yields the keys that begin with prefix, in order, and ends after the first error.
//
// It reads a page at a time, all at one revision: that of AtRevision, or else the present
// one. If that leaves the history before the last page is read, the error is ErrHistoryGone.
// To miss no change, watch after the items' AsOf.
func (c *Client) List(ctx context.Context, prefix string, options ...ReadOption) iter.Seq2[Item, error] {
	target := "/v1/kv?prefix=" + url.QueryEscape(prefix)
	return func(yield func(Item, error) bool) {
		for after, options := "", options; ; {
			page, err := c.page(ctx, withOptions(target+after, options))
			if errors.Is(err, ErrHistoryGone) && after != "" {
				err = fmt.Errorf("%w\nThe list is incomplete, since its revision left the history between two pages; read it again", err)
			}
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, item := range page.items {
				if !yield(item, nil) {
					return
				}
			}
			if !page.more || len(page.items) == 0 {
				return
			}
			after = "&after=" + url.QueryEscape(page.items[len(page.items)-1].Key)
			options = replacing(options, AtRevision(page.revision))
		}
	}
}

func (c *Client) page(ctx context.Context, target string) (page, error) {
	res, err := c.do(ctx, read(target, alone))
	if err != nil {
		return page{}, err
	}
	p, err := readPage(res.body)
	return p, res.foreign(err)
}
