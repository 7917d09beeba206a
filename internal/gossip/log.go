package gossip

import (
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/link/trouble"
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
	if wrongSecret.MatchString(line) {
		if host := otherEnd.FindStringSubmatch(line); host != nil {
			a.trouble.Report("secret "+host[1],
				"cannot gossip with a node at "+host[1]+": the two nodes' cluster.secrets do not match; each must list the other's first secret")
		}
	}
	return len(p), nil
}
