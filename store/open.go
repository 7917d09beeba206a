package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Create writes an empty store to a new disk.
func Create(disk kv.Disk) error {
	return disk.Commit(func(yield func(kv.Key, []byte) bool) { yield(metaKey, new(meta).entry()) })
}

// Open checks every entry on a disk, and returns the store that it holds. The
// store owns the disk from then on, and so does Open if it fails.
func Open(disk kv.Disk) (*Store, error) {
	s := &Store{state: state{
		layers:   layers{active: new(overlay), flushing: new(overlay), damage: &damage{disk: disk.Name()}},
		disk:     disk,
		history:  journal{space: historySpace},
		receipts: newReceipts(),
		timers:   newTimers(),
	}}
	if err := s.load(); err != nil {
		if s.image != nil {
			s.image.Close()
		}
		_ = disk.Close() // The cause matters more.
		return nil, err
	}
	s.clock.Store(int64(s.savedClock))
	return s, nil
}

func (s *state) load() (err error) {
	s.image, err = s.disk.Image()
	if err != nil {
		return fmt.Errorf("read %s: %w", s.disk.Name(), err)
	}
	s.meta, err = decodeMeta(s.disk.Name(), s.image.Get(metaKey))
	if err != nil {
		return err
	}
	s.history.load(s, s.historyChunks, func(kv.Revision, []byte) {})
	s.redo()
	s.loadRecords()
	s.receipts.load(s, s.receiptChunks, s.indexReceipt)
	return s.err()
}

// loadRecords counts the records, and holds them against the digest and the
// two indexes.
func (s *state) loadRecords() {
	var digest kv.Digest
	var bound, timed int
	for _, space := range []kv.Space{kv.Data, kv.Locks, kv.Waiters} {
		for k, e := range s.scan(space.Key(""), "") {
			r := s.decode(k, e)
			digest += r.sum
			s.count(k, &r.Record, 1)
			if r.Lock != "" {
				bound++
			}
			if r.TTL > 0 {
				timed++
			}
		}
	}
	for range s.scan(boundSpace.Key(""), "") {
		bound--
	}
	for k, e := range s.scan(timerSpace.Key(""), "") {
		s.timers.start(s.decodeTimer(kv.Key(k.Name()), e))
	}
	if digest != s.digest || bound != 0 || timed != s.timers.count() {
		s.damage.report("entries are missing")
	}
}
