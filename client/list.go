package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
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
			page, err := doJSON[listJSON](ctx, c, read(withOptions(target+after, options), alone))
			if errors.Is(err, ErrHistoryGone) && after != "" {
				err = fmt.Errorf("%w\nThe list is incomplete, since its revision left the history between two pages; read it again", err)
			}
			if err != nil {
				yield(Item{}, err)
				return
			}
			items := page.items()
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if !page.More || len(items) == 0 {
				return
			}
			after = "&after=" + url.QueryEscape(items[len(items)-1].Key)
			options = replacing(options, AtRevision(page.Revision))
		}
	}
}

type listJSON struct {
	Revision      Revision   `json:"revision"`
	Items         []itemJSON `json:"items"`
	Folders       []string   `json:"folders"`
	BinaryFolders [][]byte   `json:"folders_base64"`
	More          bool       `json:"more"`
}

// items returns the page's keys and folders, in one order.
func (j *listJSON) items() []Item {
	items := make([]Item, 0, len(j.Items))
	for _, entry := range j.Items {
		items = append(items, entry.item(j.Revision))
	}
	for _, name := range j.Folders {
		items = append(items, Item{Key: name, Folder: true, AsOf: j.Revision})
	}
	for _, name := range j.BinaryFolders {
		items = append(items, Item{Key: string(name), Folder: true, AsOf: j.Revision})
	}
	if len(items) > len(j.Items) {
		slices.SortFunc(items, func(a, b Item) int { return cmp.Compare(a.Key, b.Key) })
	}
	return items
}
