package catchup

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/wire"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// pushBytes is the size at which a push takes no more updates.
	pushBytes = 256 << 10
	// windowBytes is how much may be under way on one connection before pushes stop,
	// however often its peer subscribes. So a slow link is never asked for more while
	// an answer is arriving, and a frozen peer costs nothing further.
	windowBytes = 1 << 20
	// pushInterval is the longest that a subscriber with room goes without a push.
	pushInterval = 50 * time.Millisecond
)

// A Feed pushes this node's applied updates to the peers that subscribe. It never
// waits for one, and keeps nothing for one beyond its place in the history.
type Feed struct {
	store       *store.Store
	send        func(cluster.NodeID, wire.Body)
	subscribers []*subscriber
	// fresh is what has been applied since the last Settle, at revision freshAfter.
	// Subscribers that keep up share it, and cost the store no read.
	fresh      []*kv.Update
	freshAfter kv.Revision
	freshBytes int
}

// A subscriber lasts as long as its connection.
type subscriber struct {
	id cluster.NodeID
	// stream is zero while it wants nothing. Else it has been sent all up to after.
	stream wire.Stream
	after  kv.Revision
	// underWay is the size of the pushes that it has yet to take.
	underWay int
	pushedAt cluster.Instant
	// level is set if the last push came from a member, and left nothing out. The
	// store's clock then read clock.
	level bool
	clock kv.ServiceTime
}

// NewFeed returns a Feed of a store's history.
func NewFeed(s *store.Store, send func(cluster.NodeID, wire.Body)) *Feed {
	return &Feed{store: s, send: send, freshAfter: s.Revision()}
}

func (f *Feed) subscriber(id cluster.NodeID) *subscriber {
	if i := slices.IndexFunc(f.subscribers, func(s *subscriber) bool { return s.id == id }); i >= 0 {
		return f.subscribers[i]
	}
	f.subscribers = append(f.subscribers, &subscriber{id: id})
	return f.subscribers[len(f.subscribers)-1]
}

// OnFollow begins or ends a peer's subscription. A repeat changes nothing, since what
// the peer still lacks is on its way.
func (f *Feed) OnFollow(from cluster.NodeID, m *wire.Follow) {
	if s := f.subscriber(from); s.stream != m.Stream {
		*s = subscriber{id: from, stream: m.Stream, after: m.After, underWay: s.underWay, pushedAt: cluster.LongAgo}
	}
}

// OnTook reopens a peer's window.
func (f *Feed) OnTook(from cluster.NodeID, m *wire.Took) {
	s := f.subscriber(from)
	s.underWay = max(s.underWay-m.Bytes, 0)
}

// Disconnect forgets a peer.
func (f *Feed) Disconnect(id cluster.NodeID) {
	f.subscribers = slices.DeleteFunc(f.subscribers, func(s *subscriber) bool { return s.id == id })
}

// Applied hears of every update.
func (f *Feed) Applied(u *kv.Update) {
	if f.freshBytes > pushBytes || !slices.ContainsFunc(f.subscribers, (*subscriber).open) {
		f.forgetFresh(u.Revision)
		return
	}
	f.fresh, f.freshBytes = append(f.fresh, u), f.freshBytes+len(u.Encoded())
}

func (f *Feed) forgetFresh(applied kv.Revision) {
	f.fresh, f.freshAfter, f.freshBytes = nil, applied, 0
}

// Replaced reports that a snapshot has changed the store's revision and its clock.
func (f *Feed) Replaced() {
	f.forgetFresh(f.store.Revision())
	for _, s := range f.subscribers {
		s.level = false
	}
}

// Settle pushes once to each subscriber that has room and is due. Its error is damage
// in the store.
func (f *Feed) Settle(now cluster.Instant, applied kv.Revision, serves bool) error {
	for _, s := range f.subscribers {
		if s.lacks(applied) || s.open() && now.Since(s.pushedAt) >= pushInterval {
			m, err := f.after(s.after)
			if err != nil {
				return err
			}
			if m.Bytes()+len(m.Updates)*binary.MaxVarintLen32 > wire.MaxFrameBytes { // An earlier release has applied an update that only a snapshot can carry.
				m = &wire.History{After: m.After, Gone: true}
			}
			m.Serves = serves
			s.push(m, now, f.store.Clock())
			f.send(s.id, m)
		}
	}
	f.forgetFresh(applied)
	return nil
}

// Busy reports whether Settle has more to push at once.
func (f *Feed) Busy(applied kv.Revision) bool {
	return slices.ContainsFunc(f.subscribers, func(s *subscriber) bool { return s.lacks(applied) })
}

func (f *Feed) after(r kv.Revision) (*wire.History, error) {
	if r == f.freshAfter {
		return &wire.History{After: r, Updates: f.fresh}, nil
	}
	list, more, err := f.store.History(r, pushBytes)
	if errors.Is(err, store.ErrHistoryGone) {
		return &wire.History{After: r, Gone: true}, nil
	}
	m := &wire.History{After: r, More: more}
	for _, a := range list {
		m.Updates = append(m.Updates, a.Update)
	}
	return m, err
}

func (s *subscriber) open() bool { return s.stream != 0 && s.underWay < windowBytes }

func (s *subscriber) lacks(applied kv.Revision) bool { return s.open() && s.after < applied }

// push completes m, and notes that it is sent. Service time is reported only from a
// push that left nothing out, so every TTL that it is charged to had begun by then.
func (s *subscriber) push(m *wire.History, now cluster.Instant, clock kv.ServiceTime) {
	m.Stream = s.stream
	if s.level {
		m.Served = time.Duration(clock - s.clock)
	}
	s.level, s.clock = m.Serves && !m.More, clock
	s.pushedAt, s.underWay = now, s.underWay+m.Bytes()
	if n := len(m.Updates); n > 0 {
		s.after = m.Updates[n-1].Revision
	}
	if m.Gone {
		s.stream = 0
	}
}
