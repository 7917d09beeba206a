package demo

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

// A narrator tells each part of a story as text.
type narrator struct{ out io.Writer }

var actions = [...]string{
	FreezeAtRest: "Let the clients rest, and freeze node %d, the coordinator, with SIGSTOP. Its connections stay open.",
	Freeze:       "Freeze node %d again, this time while writes are waiting for it.",
	Resume:       "Resume node %d with SIGCONT.",
	Kill:         "Kill node %d, the coordinator, with SIGKILL. Its connections close.",
	Restart:      "Start node %d again, from its data directory.",
}

// bullyMessages are the textbook's. The other kinds end the old view and form the new one.
var bullyMessages = []string{"election", "answer", "coordinator"}

func (n narrator) opening(cluster *localcluster.Cluster, view localcluster.Status) {
	fmt.Fprintf(n.out, "A cluster of %d nodes runs with the %s lock strategy.\n\n", len(cluster.Nodes), view.Strategy)
	for _, node := range cluster.Nodes {
		fmt.Fprintf(n.out, "  node %d  %s  pid %d\n", node.ID, node.URL(), node.PID())
	}
	fmt.Fprintf(n.out, "\nNode %d has the highest id and coordinates. Clients increment one counter through all nodes.\n", view.Coordinator)
}

func (n narrator) action(act Act, began time.Time) {
	fmt.Fprintf(n.out, "\n%4.1fs  %s\n", act.At.Sub(began).Seconds(), fmt.Sprintf(actions[act.Action], act.Node))
}

func (n narrator) outcome(act Act) {
	say := func(format string, args ...any) { fmt.Fprintf(n.out, "       "+format+"\n", args...) }
	for _, e := range act.Elections {
		winner := e.Accounts[e.Winner]
		say("A bully election begins, because %s.", winner.Detail)
		for _, id := range slices.Sorted(maps.Keys(e.Accounts)) {
			say("  messages from node %d: %s", id, listMessages(e.Accounts[id].Messages))
		}
		say("Node %d wins: view %d has the members %v.", e.Winner, e.Epoch, e.Members)
	}
	if act.Action == FreezeAtRest {
		say("No request was waiting, so nobody noticed. The clients go on.")
		return
	}
	say("Writes paused for %v. %d increments are acknowledged so far.", act.Pause.Round(time.Millisecond), act.Acknowledged)
}

func listMessages(counts map[string]int) string {
	var list []string
	others := 0
	for _, count := range counts {
		others += count
	}
	for _, kind := range bullyMessages {
		if counts[kind] > 0 {
			list = append(list, fmt.Sprintf("%d %s", counts[kind], strings.ToUpper(kind)))
			others -= counts[kind]
		}
	}
	return strings.Join(append(list, fmt.Sprintf("%d to agree on the view", others)), ", ")
}

func (n narrator) verdict(v Verdict) {
	fmt.Fprintf(n.out, "\nThe clients had %d increments acknowledged. The nodes hold:\n\n", v.Acknowledged)
	for _, r := range v.Replicas {
		fmt.Fprintf(n.out, "  node %d  counter %d  digest %s at revision %d\n", r.Node, r.Counter, r.Digest, r.Revision)
	}
	if v.Err() == nil {
		fmt.Fprintln(n.out, "\nNo write was lost or applied twice, and the replicas are identical.")
	}
}
