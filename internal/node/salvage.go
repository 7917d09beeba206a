package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/store"
)

// Salvaged describes the backup of a stopped node.
type Salvaged struct {
	Revision kv.Revision
	// View is the last that the node installed. It knows nothing of later ones.
	View *cluster.View
	// Epoch is the latest of which it has updates, or was a member. A follower's is later than its View's.
	Epoch cluster.Epoch
	// Unconfirmed counts the updates that it had logged, but not yet seen to be stable.
	Unconfirmed int
}

// Salvage writes a backup of all that a stopped node has on its disk. It changes none
// of that data, so the node can still be started.
func Salvage(dataDir string, w io.Writer) (_ Salvaged, err error) {
	// To open a directory would make one, where a path is mistyped.
	if _, err := os.Stat(filepath.Join(dataDir, storeFile)); err != nil {
		return Salvaged{}, fmt.Errorf("%w; name a node's data directory", err)
	}
	dir, err := datadir.Open(dataDir)
	if errors.Is(err, datadir.ErrLocked) {
		return Salvaged{}, fmt.Errorf("%s is %w; stop the node first", dataDir, datadir.ErrLocked)
	} else if err != nil {
		return Salvaged{}, err
	}
	d := &disk{dir: dir}
	defer func() { err = errors.Join(err, d.close()) }()
	recovery, err := d.replay()
	if err != nil {
		return Salvaged{}, err
	}
	if err := d.store.Verify(context.Background()); err != nil {
		return Salvaged{}, err
	}
	learned, err := lastEpoch(d.store)
	if err != nil {
		return Salvaged{}, err
	}
	view, unconfirmed, err := recovery.Salvage()
	if err != nil {
		return Salvaged{}, err
	}
	cut, err := d.store.Cut()
	if err != nil {
		return Salvaged{}, err
	}
	defer cut.Close()
	return Salvaged{cut.Revision(), view, max(view.Epoch, learned), unconfirmed}, cut.WriteBackup(w)
}

// lastEpoch returns that of the store's last update, or zero if that came in a snapshot.
func lastEpoch(s *store.Store) (cluster.Epoch, error) {
	last, _, err := s.History(max(s.Revision(), 1)-1, 1)
	switch {
	case len(last) > 0:
		return last[0].Update.Epoch, nil
	case errors.Is(err, store.ErrHistoryGone):
		return 0, nil
	}
	return 0, err
}
