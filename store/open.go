package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Create writes an empty store to a new disk.
func Create(disk kv.Disk) error {
	return commitMeta(disk, new(meta))
}

func commitMeta(disk kv.Disk, m *meta) error {
	return disk.Commit(func(yield func(kv.Key, []byte) bool) { yield(metaKey, m.entry()) })
}

// Open checks every entry on a disk, and returns the store that it holds. The
// store owns the disk from then on, and so does Open if it fails.
func Open(disk kv.Disk) (*Store, error) {
	s := &Store{state: state{
		layers:   layers{active: new(overlay), flushing: new(overlay), damage: &damage{disk: disk.Name()}},
		disk:     disk,
		history:  journal{space: historySpace},
		recent:   newRecent(),
		gaps:     new(gaps),
		slice:    defaultSlice,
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
	s.loadRecent()
	s.loadRuns()
	return s.err()
}

// Upgrade marks a disk of an earlier format as being of this one, in one commit. Open and
// reading leave it as it was. Call it before any update is logged, so that an earlier release
// refuses the log by name, and not as damaged. No flush may be running.
func (s *Store) Upgrade() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	saved, err := decodeMeta(s.disk.Name(), s.image.Get(metaKey))
	if err != nil || !saved.outdated {
		return err
	}
	if err := commitMeta(s.disk, &saved); err != nil {
		return fmt.Errorf("upgrade the data format of %s: %w", s.disk.Name(), err)
	}
	return nil
}

// loadRecords counts the records, and holds them against the digest and the
// two indexes.
func (s *state) loadRecords() {
	saved := s.digest
	s.tally = tally{}
	var bound, timed int
	for _, space := range kv.RecordSpaces {
		for k, e := range s.span(space.All()) {
			r := stored{Record: s.decode(k, e.payload()), entry: e}
			if s.sweptAt(k, &r.Record) == never {
				s.count(k, &r, 1)
			}
			if r.Owner().Exists() {
				bound++
			}
			if r.TTL > 0 {
				timed++
			}
		}
	}
	for range s.span(ownerSpace.All()) {
		bound--
	}
	for k, e := range s.span(timerSpace.All()) {
		s.timers.start(s.decodeTimer(kv.Key(k.Name()), e))
	}
	if saved != s.digest || bound != 0 || timed != s.timers.count() {
		s.damage.report("entries are missing")
	}
}
