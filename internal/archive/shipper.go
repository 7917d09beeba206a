package archive

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/archive/place"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// interval is the time from one batch to the next, unless they are full.
	interval = 500 * time.Millisecond
	// A batch is full at batchBytes of updates. It is read from the history in slices, which hold up no write for long.
	batchBytes, sliceBytes = 8 << 20, 256 << 10
	// lookRounds is how many intervals pass between two looks at the full backups, and before a failed one is tried again.
	lookRounds = 20
	// A request is given up after requestTime, and a second more for each leastRate bytes.
	requestTime, leastRate = 10 * time.Second, 256 << 10
	// listTime bounds the listing or the removal of many objects.
	listTime = 10 * time.Minute
	// partingTime is how long Close waits for the last batch.
	partingTime = 2 * time.Second
)

// A Node is what a shipper runs on.
type Node interface {
	Store() *store.Store
	Spool(write func(*store.Cut, *os.File) error) (Spool, error)
	// Coordinates returns the node's cluster if the node coordinates that now, and else zero.
	Coordinates() cluster.ID
}

// A Spool is a file that was written from a cut. Its node may close it early, to erase what it holds.
type Spool interface {
	io.ReaderAt
	io.Closer
	Stat() (os.FileInfo, error)
}

// Config says where and how a cluster is archived.
type Config struct {
	Place place.Place
	// Recipients can read the objects. Without any, everybody can.
	Recipients []age.Recipient
	Keep       time.Duration
	Logger     *slog.Logger
}

// A Shipper sends updates to the archive while its node coordinates. It only reads the store, so no write waits for it.
type Shipper struct {
	config Config
	node   Node
	// part asks for the last batch, and cancel gives that up.
	part, cancel context.CancelFunc
	done         chan struct{}

	mu sync.Mutex
	// term is nil while another node ships.
	term *term
}

// NewShipper returns one that waits for Start.
func NewShipper(config Config) *Shipper {
	return &Shipper{config: config, done: make(chan struct{})}
}

// Start begins to ship whenever a node coordinates.
func (s *Shipper) Start(n Node) {
	ctx, cancel := context.WithCancel(context.Background())
	parting, part := context.WithCancel(ctx)
	s.node, s.part, s.cancel = n, part, cancel
	go s.run(ctx, parting.Done())
}

// Close sends what is left, unless that takes long. It abandons a directory that hangs.
func (s *Shipper) Close() {
	defer s.cancel()
	s.part()
	select {
	case <-s.done:
	case <-time.After(partingTime):
	}
}

func (s *Shipper) run(ctx context.Context, parting <-chan struct{}) {
	defer close(s.done)
	var t *term
	for ticks, open := time.Tick(interval), true; open; {
		select {
		case <-ticks:
		case <-parting:
			open = false
		}
		id := s.node.Coordinates()
		if t == nil && id != 0 {
			t = s.beginTerm(ctx, id)
		}
		if t == nil {
			continue
		}
		t.report(batch, t.catchUp(ctx)) // Even once it is deposed, since there may be no successor.
		if id == 0 || !open {
			t.end()
			t = nil
		}
		s.setTerm(t)
	}
}

func (s *Shipper) setTerm(t *term) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.term = t
}

// A Status is what one node knows of the archive.
type Status struct {
	// Shipping is set on the node that ships. On the others, all is zero.
	Shipping bool
	// Revision is the latest that can be restored, or zero while that is not known.
	Revision kv.Revision
	// Lag is how long the archive has been lacking an update.
	Lag time.Duration
	// Err is the failure of the last request, if it failed.
	Err error
}

// Status never waits for the archive.
func (s *Shipper) Status() Status {
	s.mu.Lock()
	t := s.term
	s.mu.Unlock()
	if t == nil {
		return Status{}
	}
	applied := s.node.Store().Revision()
	t.mu.Lock()
	defer t.mu.Unlock()
	status := Status{Shipping: true, Revision: t.tip.end.Revision, Err: cmp.Or(t.errs[batch], t.errs[full])}
	if !t.tip.follows(applied) {
		status.Lag = time.Since(t.level)
	}
	return status
}
