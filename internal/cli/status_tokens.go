package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/client"
)

const alignTokens = "Give every node the same auth.tokens and token files."

// compareTokens notes if the nodes have different tokens, so that one which was revoked
// may still work somewhere. Nodes show their digests only to an unlimited token.
func (d *diagnosis) compareTokens(nodes []sighting) {
	groups := make(map[string][]client.NodeID)
	for _, n := range nodes {
		if digest := n.status.TokensDigest; digest != "" && !n.foreign {
			groups[digest] = append(groups[digest], n.id)
		}
	}
	var lists []string
	for _, ids := range groups {
		lists = append(lists, fmt.Sprint(ids))
	}
	if len(lists) > 1 {
		slices.Sort(lists)
		d.complain("The tokens differ between nodes %s. %s", strings.Join(lists, " and "), alignTokens)
	}
}
