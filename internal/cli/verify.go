package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

type replicaDigest struct {
	Node   client.NodeID `json:"node"`
	Digest string        `json:"digest,omitempty"`
	Error  string        `json:"error,omitempty"`
}

func newVerifyCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:   "verify",
		Short: "Compare the replicas' digests at one revision; exits 1 unless all agree",
		Args:  cobra.NoArgs,
	}, func(r *remote, c *client.Client, _ []string) error {
		nodes, err := r.survey()
		if err != nil {
			return err
		}
		if err := oneCluster(nodes); err != nil {
			return err
		}
		latest, err := c.Digest(r.Context(), 0)
		if err != nil {
			return err
		}
		replicas := r.digests(nodes, latest.Revision)
		verdict := compareDigests(replicas)

		var text strings.Builder
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "NODE\tDIGEST AT REVISION %d\n", latest.Revision)
		for _, replica := range replicas {
			fmt.Fprintf(table, "%s\t%s\n", idText(replica.Node), cmp.Or(replica.Error, printable(replica.Digest)))
		}
		if verdict == nil {
			fmt.Fprintf(table, "\nThe replicas are identical (%d compared).\n", len(replicas))
		}
		return errors.Join(table.Flush(), r.print(struct {
			Revision  client.Revision `json:"revision"`
			Identical bool            `json:"identical"`
			Replicas  []replicaDigest `json:"replicas"`
		}{latest.Revision, verdict == nil, replicas}, "%s", text.String()), verdict)
	})
}

// oneCluster refuses a node of another cluster, which would pass for a replica that
// differs, and whose data the advice for those would destroy.
func oneCluster(nodes []sighting) error {
	i := slices.IndexFunc(nodes, func(n sighting) bool { return n.foreign })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("the node at %s belongs to another cluster, %s, so nothing was compared; give --endpoints of one cluster, and see 'latchkey status'",
		printable(nodes[i].host()), printable(nodes[i].status.ClusterID))
}

// digests asks all nodes at once, since the history moves on while the cluster serves.
func (r *remote) digests(nodes []sighting, at client.Revision) []replicaDigest {
	replicas := make([]replicaDigest, len(nodes))
	var asking sync.WaitGroup
	for i, n := range nodes {
		asking.Go(func() {
			var digest client.Digest
			if n.err == nil {
				n.err = r.withNode(n.endpoint, r.timeout, func(c *client.Client) (err error) {
					if digest, err = c.Digest(r.Context(), at); err != nil {
						return err
					}
					// A load balancer may have led this connection to another node than the survey's.
					status, err := c.Status(r.Context())
					if err == nil && status.Node != n.id {
						return errAnswers(status.Node)
					}
					return err
				})
			}
			if n.err == nil && digest.Revision != at {
				n.err = errors.New("the first write came meanwhile; verify again")
			}
			replicas[i] = (replicaDigest{Node: n.id, Digest: digest.Digest})
			if n.err != nil {
				replicas[i] = replicaDigest{Node: n.id, Error: reasonOf(n.err)}
			}
		})
	}
	asking.Wait()
	return replicas
}

func compareDigests(replicas []replicaDigest) error {
	answered := slices.DeleteFunc(slices.Clone(replicas), func(r replicaDigest) bool { return r.Error != "" })
	if slices.ContainsFunc(answered, func(r replicaDigest) bool { return r.Digest != answered[0].Digest }) {
		return errors.New("the replicas differ; stop each node that disagrees with the majority, " +
			"move its data directory aside, and start it again to copy the others")
	}
	if len(answered) < len(replicas) {
		return fmt.Errorf("only %d of %d replicas could be compared; see 'latchkey status'", len(answered), len(replicas))
	}
	return nil
}
