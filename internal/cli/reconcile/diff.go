package reconcile

import (
	"iter"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/command"
)

// An Action is what a diff does with a key.
type Action uint8

// The actions.
const (
	Create Action = iota
	Update
	Delete
	// Keep is for a key that is as it should be.
	Keep
	// Skip is for a key that is or was tied to a lock or a lease. Only the holder can say
	// what it should be, so it is neither brought back, nor written, nor pruned.
	Skip
	actions
)

func (a Action) String() string { return [...]string{"create", "update", "delete", "keep", "skip"}[a] }

// A Lister yields the cluster's present keys under a prefix.
type Lister func(prefix string) iter.Seq2[client.Item, error]

// Only narrows the list of a prefix to the key of that very name, which comes first.
// A Get would not show its TTL or its tie.
func Only(key string, items iter.Seq2[client.Item, error]) iter.Seq2[client.Item, error] {
	return func(yield func(client.Item, error) bool) {
		for item, err := range items {
			if err != nil || item.Key == key {
				yield(item, err)
			}
			return
		}
	}
}

// A Diff is the difference between a target and the cluster.
type Diff struct {
	// Counts has the number of keys for each Action.
	Counts [actions]int

	target *Target
	// actions has one for each of the target's entries.
	actions []Action
	doomed  *spool
	// seen has one for each of the target's entries, and then for each of the doomed.
	seen []sighting
	// kept has the keys that need no write, as many as a transaction can test.
	kept []guard
}

// Compare makes the diff that writes the target's keys that differ. If prune is not nil, the diff
// also deletes the other keys under that prefix, which covers the target. The caller
// closes the result.
func (t *Target) Compare(list Lister, prune *string) (_ *Diff, err error) {
	d := &Diff{target: t, actions: make([]Action, t.Len()), seen: make([]sighting, t.Len())}
	d.doomed, err = newSpool()
	if err != nil {
		return nil, err
	}
	prefixes := t.prefixes()
	if prune != nil {
		prefixes = []string{*prune}
	}
	for _, prefix := range prefixes {
		for item, err := range list(prefix) {
			if err == nil {
				err = d.meet(item, prune != nil)
			}
			if err != nil {
				d.Close()
				return nil, err
			}
		}
	}
	for _, place := range t.tied {
		d.actions[place] = Skip
	}
	for _, a := range d.actions {
		d.Counts[a]++
	}
	return d, nil
}

// meet decides on a key that the cluster has.
func (d *Diff) meet(item client.Item, prune bool) error {
	m, wanted := d.target.find(item.Key)
	switch {
	case wanted && item.Tied():
		d.actions[m.place] = Skip
	case wanted && m.content == d.target.contentOf(item.Value, item.TTL):
		d.actions[m.place] = Keep
		if len(d.kept) < command.MaxTxnItems {
			d.kept = append(d.kept, guard{item.Key, sightingOf(item)})
		}
	case wanted:
		d.actions[m.place], d.seen[m.place] = Update, sightingOf(item)
	case prune && item.Tied():
		d.Counts[Skip]++
	case prune:
		d.Counts[Delete]++
		d.seen = append(d.seen, sightingOf(item))
		return d.doomed.add(dump.Entry{Key: item.Key})
	}
	return nil
}

// Close deletes the diff's temporary file.
func (d *Diff) Close() { d.doomed.close() }

// Changes returns the number of keys that the diff writes or deletes.
func (d *Diff) Changes() int { return d.Counts[Create] + d.Counts[Update] + d.Counts[Delete] }

// A Change is what a diff does to one key.
type Change struct {
	Action Action
	dump.Entry
	seen sighting
}

// Each visits the changes until visit fails. The deletes come last, so a run that is cut
// short has lost no key that was merely renamed.
func (d *Diff) Each(visit func(Change) error) error {
	err := d.target.entries.each(func(place int, e dump.Entry) error {
		if a := d.actions[place]; a == Create || a == Update {
			return visit(Change{a, e, d.seen[place]})
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.doomed.each(func(place int, e dump.Entry) error {
		return visit(Change{Delete, e, d.seen[d.target.Len()+place]})
	})
}
