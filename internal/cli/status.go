package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
)

func newStatusCommand() *cobra.Command {
	return newRemote(&cobra.Command{
		Use:   "status",
		Short: "Show every node, and what is wrong; exits 1 unless the cluster is healthy",
		Args:  cobra.NoArgs,
	}, func(r *remote, _ *client.Client, _ []string) error {
		nodes, err := r.survey()
		if err != nil {
			return err
		}
		report := diagnose(nodes)
		if r.json {
			err = printJSON(r.OutOrStdout(), report)
		} else {
			err = report.print(r.OutOrStdout())
		}
		if err == nil && !report.Healthy {
			return exitError{status: exitFailed}
		}
		return err
	})
}

// A diagnosis is the status of the cluster's best-informed node, with the problems of all.
type diagnosis struct {
	client.Status
	Healthy bool       `json:"healthy"`
	Answers []nodeLine `json:"answers"`
}

type nodeLine struct {
	Node     client.NodeID  `json:"node"`
	Endpoint string         `json:"endpoint"`
	State    string         `json:"state"`
	Laggard  string         `json:"laggard,omitempty"`
	Status   *client.Status `json:"status,omitempty"`
}

func stateText(state, laggard string) string {
	if laggard == "" {
		return state
	}
	return fmt.Sprintf("%s (laggard: %s)", state, printable(laggard))
}

func diagnose(nodes []sighting) diagnosis {
	var d diagnosis
	for _, n := range nodes {
		if s := n.status; n.err == nil && !n.foreign && (d.Node == 0 || betterInformed(&s, &d.Status)) {
			d.Status = s
		}
	}
	d.Problems = []string{}
	if !d.Ready {
		d.complain("No node is serving. A majority of the roster must be running and able to reach each other.")
	}
	for _, n := range nodes {
		line := nodeLine{Node: n.id, Endpoint: n.endpoint, State: d.judge(n), Laggard: d.known(n.id).Laggard}
		if n.err == nil {
			line.Status = &n.status
		}
		for _, problem := range n.status.Problems {
			d.complain("Node %d says: %s", n.id, printable(problem))
		}
		d.Answers = append(d.Answers, line)
	}
	d.compareTokens(nodes)
	d.findShipper(nodes)
	d.Healthy = len(d.Problems) == 0
	return d
}

func betterInformed(a, b *client.Status) bool {
	if a.Ready != b.Ready {
		return a.Ready
	}
	return a.Epoch > b.Epoch || a.Epoch == b.Epoch && a.Source == 0 && b.Source != 0
}

// judge returns a node's state, and notes what is wrong with it.
func (d *diagnosis) judge(n sighting) (state string) {
	member := d.Ready && slices.Contains(d.Members, n.id)
	switch {
	case errors.Is(n.err, client.ErrUnauthorized):
		d.complain("The tokens differ: %s refuses this one, which another node takes. %s", printable(n.host()), alignTokens)
		return "refuses"
	case n.err != nil && n.id == 0:
		d.complain("%s does not answer: %s. Start that node, or correct --endpoints.", printable(n.endpoint), reasonOf(n.err))
		return "no answer"
	case n.err != nil && member:
		d.complain("Node %d is in the view, but does not answer from here: %s. Check its http.advertise, or name it in --endpoints.", n.id, reasonOf(n.err))
		return "no answer"
	case n.err != nil && d.neverVotes(n.id):
		d.complain("Node %d, a follower, does not answer: %s. Start it, or check its http.advertise.", n.id, reasonOf(n.err))
		return "no answer"
	case n.err != nil && !d.Ready: // Removing it would take a majority.
		d.complain("Node %d is down: %s. Start it or, if a majority is gone for good, restore a backup.", n.id, reasonOf(n.err))
		return "down"
	case n.err != nil:
		d.complain("Node %d is down: %s. Start it, or a new machine with its id. To do without it for good, run 'latchkey member remove %d'.", n.id, reasonOf(n.err), n.id)
		return "down"
	case n.foreign:
		d.complain("Node %d at %s belongs to another cluster, %s. Correct --endpoints, or that node's cluster.join.",
			n.id, printable(n.endpoint), printable(n.status.ClusterID))
		return "foreign"
	case !n.status.Ready:
		d.complain("Node %d is not ready: %s", n.id, printable(n.status.Reason))
		return "not ready"
	case n.status.Source != 0:
		if slices.Contains(n.status.Roster, n.id) {
			d.complain("Node %d is outside the view, and serves through node %d. %s", n.id, n.status.Source, d.whyOutside(n))
		}
		return "follower"
	case n.id == n.status.Coordinator:
		return "coordinator"
	}
	return "member"
}

// known returns what the best-informed node knows of another, if anything.
func (d *diagnosis) known(id client.NodeID) client.NodeStatus {
	for _, n := range d.Nodes {
		if n.ID == id {
			return n
		}
	}
	return client.NodeStatus{}
}

func (d *diagnosis) neverVotes(id client.NodeID) bool {
	n := d.known(id)
	return n.Follower && !n.Voter
}

// whyOutside says what keeps a voter that follows out of the view.
func (d *diagnosis) whyOutside(n sighting) string {
	for _, other := range n.status.Nodes {
		if other.Member && !other.Linked {
			return fmt.Sprintf("It has no working link to node %d; check the network between them.", other.ID)
		}
	}
	return "It returns by itself once it keeps up."
}

func (d *diagnosis) complain(format string, args ...any) {
	d.Problems = append(d.Problems, fmt.Sprintf(format, args...))
}

func (d *diagnosis) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tENDPOINT\tSTATE\tEPOCH\tREVISION\tKEYS\tDATA\tVERSION")
	for _, line := range d.Answers {
		_, host := splitEndpoint(line.Endpoint)
		fmt.Fprintf(table, "%s\t%s\t%s\t", idText(line.Node), printable(cmp.Or(host, "-")), stateText(line.State, line.Laggard))
		if s := line.Status; s != nil {
			fmt.Fprintf(table, "%d\t%d\t%d\t%s\t%s\n", s.Epoch, s.Revision, s.Keys, sizeText(s.DataBytes), printable(s.Version))
		} else {
			fmt.Fprintln(table, "-\t-\t-\t-\t-")
		}
	}
	fmt.Fprintln(table)
	if d.Ready {
		fmt.Fprintf(table, "Cluster %s is serving with %d of %d nodes, on the %s strategy.\n",
			printable(d.ClusterID), len(d.Members), len(d.Roster), printable(d.Strategy))
	}
	if a := d.Archive; a != nil && a.Shipping {
		fmt.Fprintf(table, "Its archive reaches revision %d, with a lag of %.1fs.\n", a.Revision, a.Lag)
	}
	if d.Ready && !d.OldestTime.IsZero() {
		fmt.Fprintf(table, "Its history goes back %v, to revision %d.\n", time.Since(d.OldestTime).Round(time.Second), d.OldestRevision)
	}
	if d.Healthy {
		fmt.Fprintln(table, "It is healthy.")
	}
	for _, line := range d.Answers {
		for _, h := range cmp.Or(line.Status, new(client.Status)).HeldBack {
			fmt.Fprintf(table, "Node %d holds %s back to its share of %s.\n", line.Node, printable(h.Caller), printable(h.Resource))
		}
	}
	for _, problem := range d.Problems {
		fmt.Fprintln(table, "-", problem)
	}
	return table.Flush()
}

func idText(id client.NodeID) string {
	if id == 0 {
		return "?"
	}
	return fmt.Sprint(id)
}

func sizeText(bytes int64) string {
	size, unit := float64(bytes), ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, next
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
