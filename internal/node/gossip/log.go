package gossip

import (
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/node/link/trouble"
)

var (
	// Memberlist tells of a wrong key only in its log, in these words.
	wrongSecret = regexp.MustCompile(`no installed keys could decrypt|encryption is not configured|remote state is not encrypted`)
	// It tells in these that the others take this node for failed.
	accused  = regexp.MustCompile(`Refuting a (suspect|dead) message`)
	otherEnd = regexp.MustCompile(`(?:from=|failed to join )(\S+):\d+`)
)

// A logAdapter takes the lines that serf and memberlist log. Even their errors
// are routine, such as a probe of a node that is down, so all go to the debug
// level; what an operator must act on goes to the list of problems.
type logAdapter struct {
	log         *slog.Logger
	trouble     *trouble.Board
	accusations *atomic.Uint64
}

func (a logAdapter) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	a.log.Debug("gossip", "detail", line)
	if accused.MatchString(line) {
		a.accusations.Add(1)
	}
	if host := otherEnd.FindStringSubmatch(line); host != nil {
		if cause := lastingCause(line); cause != "" {
			a.trouble.Report("refused "+host[1], "cannot gossip with a node at "+host[1]+": "+cause)
		}
	}
	return len(p), nil
}

// lastingCause words the failure in a line, if only an operator can end it.
func lastingCause(line string) string {
	switch {
	case wrongSecret.MatchString(line):
		return "the two nodes' cluster.secrets do not match; each must list the other's first secret"
	case otherCluster.MatchString(line):
		return otherCluster.FindString(line) + "; check cluster.join and node.data_dir on both"
	}
	return ""
}
