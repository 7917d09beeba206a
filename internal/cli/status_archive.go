package cli

import "slices"

// findShipper takes the state of the archive from the coordinator, which alone ships to it.
func (d *diagnosis) findShipper(nodes []sighting) {
	wanted := slices.ContainsFunc(nodes, func(n sighting) bool { return !n.foreign && n.status.Archive != nil })
	i := slices.IndexFunc(nodes, func(n sighting) bool { return n.id == d.Coordinator && n.err == nil && !n.foreign })
	if i < 0 || !d.Ready {
		return
	}
	if d.Archive = nodes[i].status.Archive; wanted && d.Archive == nil {
		d.complain("Nothing is shipped to the archive, since node %d coordinates and has no backup.to. Give every voter the same backup settings.", d.Coordinator)
	}
}
