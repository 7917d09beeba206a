package store

import (
	"fmt"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Create writes an empty store to a new disk.
func Create(disk kv.Disk) error {
	return commitMeta(disk, new(meta).entry())
}

func commitMeta(disk kv.Disk, e entry) error {
	return disk.Commit(func(yield func(kv.Key, []byte) bool) { yield(metaKey, e) })
}

// Open returns the store on a disk. It reads only what the store holds in memory, and
// leaves the rest to [Store.Verify]. The store owns the disk from then on, and so does
// Open if it fails.
func Open(disk kv.Disk) (*Store, error) {
	s := &Store{state: state{
		layers:   imageLayers(nil, &damage{disk: disk.Name()}),
		disk:     disk,
		history:  journal{space: historySpace},
		recent:   newRecent(),
		gaps:     new(gaps),
		grain:    defaultGrain,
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
	saved, _ := s.get(metaKey)
	if s.meta, err = decodeMeta(s.disk.Name(), saved); err != nil {
		return err
	}
	s.redo()
	for k, e := range s.span(timerSpace.All()) {
		s.timers.start(s.decodeTimer(kv.Key(k.Name()), e))
	}
	s.receipts.load(s, s.receiptChunks, s.indexReceipt)
	s.loadRecent()
	s.loadTenants()
	if s.outdated {
		s.survey()
	}
	s.reclaiming = s.floor > 0
	return s.err()
}
