package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
)

// Progress hears how a diff is carried out.
type Progress interface {
	// Split is called before the first write, if one transaction cannot hold all changes.
	// Its error stops the diff.
	Split() error
	// Wrote is called after each transaction. If that was needless, at is zero.
	Wrote(keys int, at client.Revision)
}

// A sender has one transaction under way at most, so the next is encoded meanwhile
// and none follows one that has failed.
type sender struct {
	client   *client.Client
	options  []client.WriteOption
	progress Progress
	sending  sync.WaitGroup
	err      error
	// spared has the actions that were dropped, since their keys had been tied meanwhile.
	spared []Action
}

func (s *sender) send(ctx context.Context, b *batch) error {
	if err := s.wait(); err != nil {
		return err
	}
	s.sending.Go(func() {
		var at client.Revision
		if at, s.err = b.commit(ctx, s.client, s.options); s.err != nil {
			return
		}
		for _, step := range b.steps {
			if step.tied {
				s.spared = append(s.spared, step.action)
			}
		}
		s.progress.Wrote(len(b.steps), at)
	})
	return nil
}

func (s *sender) wait() error {
	s.sending.Wait()
	return s.err
}

// Apply writes the changes: in one transaction if they fit, and else in as few as do. It
// leaves alone the keys that have been tied since the diff was made, and corrects Counts.
func (d *Diff) Apply(ctx context.Context, c *client.Client, progress Progress, options ...client.WriteOption) error {
	s := &sender{client: c, options: options, progress: progress}
	err := d.sendAll(ctx, s)
	err = cmp.Or(s.wait(), err)
	for _, a := range s.spared {
		d.Counts[a]--
		d.Counts[Skip]++
	}
	return err
}

func (d *Diff) sendAll(ctx context.Context, s *sender) error {
	b, split := new(batch), false
	err := d.Each(func(c Change) error {
		next := &step{guard: guard{c.Key, c.seen}, action: c.Action, op: c.encode()}
		if b.add(next) {
			return nil
		}
		if !split {
			if err := d.checkAccess(ctx, s.client); err != nil {
				return err
			}
			if err := s.progress.Split(); err != nil {
				return err
			}
		}
		err := s.send(ctx, b)
		b, split = new(batch), true
		b.add(next)
		return err
	})
	if err != nil || len(b.steps) == 0 {
		return err
	}
	if !split {
		b.require(d.kept) // Or two runs at once could leave a mixture of their targets.
	}
	return s.send(ctx, b)
}

// checkAccess refuses the changes whole if the token may not make one of them. The
// cluster would refuse only the transaction that has it, after the earlier ones.
func (d *Diff) checkAccess(ctx context.Context, c *client.Client) error {
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	var grants []auth.Grant
	for _, g := range status.Access.Grants {
		grants = append(grants, auth.Grant(g))
	}
	caller := auth.NewCaller("", grants...)
	if caller.Unlimited() {
		return nil
	}
	return d.Each(func(change Change) error {
		if !caller.May(auth.Write, change.Key) {
			return fmt.Errorf("this token may not write %v; use one that may\nNothing was written", change.Entry)
		}
		return nil
	})
}
