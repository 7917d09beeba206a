package node

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"sync/atomic"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/internal/node/gossip"
)

const directoryFile = "etcd-addresses"

// A directory keeps where each voter last served etcd's API. Clients replace their endpoints with
// the member list, so one that named only the nodes in reach would trap them on a node that is cut off.
// It is only a hint, which gossip gives again, so a node runs on if its file is lost.
type directory struct {
	dir *datadir.Dir
	// known is replaced, and never changed.
	known atomic.Pointer[map[cluster.NodeID]string]
}

func (d *directory) load(dir *datadir.Dir) error {
	known := make(map[cluster.NodeID]string)
	d.dir = dir
	d.known.Store(&known)
	data, err := os.ReadFile(dir.Path(directoryFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(data, &known)
}

func (d *directory) addresses() map[cluster.NodeID]string { return *d.known.Load() }

// note is called for one peer at a time.
func (d *directory) note(peer gossip.Peer) error {
	if peer.NeverVotes || d.addresses()[peer.ID] == peer.EtcdAddr {
		return nil
	}
	known := map[cluster.NodeID]string{}
	maps.Copy(known, d.addresses())
	known[peer.ID] = peer.EtcdAddr
	d.known.Store(&known)
	data, err := json.Marshal(known)
	if err != nil {
		return err
	}
	return d.dir.Replace(directoryFile, data)
}
