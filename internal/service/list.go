package service

import (
	"context"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

func (s *Service) list(client context.Context, caller auth.Caller, o *Outcome, memory *budget.Loan) error {
	cut, err := s.scan(client, caller)
	if err != nil {
		return err
	}
	defer cut.Close()
	o.Revision = min(cut.Revision(), o.Read.revision())
	l := lister{Outcome: o, scan: cut, caller: caller, memory: memory, now: s.node.Store().Clock()}
	return cut.ReadAt(o.Read.revision(), l.read)
}

// A lister fills one page.
type lister struct {
	*Outcome
	scan               *scan
	caller             auth.Caller
	memory             *budget.Loan
	now                kv.ServiceTime
	items, answerBytes int
}

func (l *lister) read(records kv.Content) {
	r := &l.Read
	r.Into.Begin(l.Revision)
	span := r.span()
	if r.Page.After != "" {
		span.From = max(span.From, l.behind(r.Page.After))
	}
	for rest := span; !rest.Empty(); {
		rest = l.readStretch(records, rest)
	}
}

// readStretch reads up to the end of the page, or past one folder. It returns what is left to read.
func (l *lister) readStretch(records kv.Content, span kv.Span) (rest kv.Span) {
	r := command.Range{Span: span}
	if l.Read.Page.Heads {
		r.Detail = command.Heads
	}
	for k, record := range r.Records(records, l.memory) {
		item := Item{Name: k.Name(), Record: record}
		if folder, ok := l.folderOf(item.Name); ok {
			if !l.add(Item{Name: folder, Folder: true}) {
				break
			}
			return kv.Span{From: l.behind(folder), To: span.To}
		}
		if l.Read.Page.Leases && !seesLease(l.caller, k.Lease(), record, records) {
			continue
		}
		if l.Read.Locks {
			item = l.lockOf(item, records)
			if len(item.Lock.Holders) == 0 {
				continue // A free lock has a record for as long as absent waiters keep their places.
			}
		}
		item.Left = timeLeft(records, k, record.TTL, l.now)
		if !l.add(item) {
			break
		}
	}
	return kv.Span{}
}

func (l *lister) lockOf(item Item, records kv.Content) Item {
	l.scan.unbroken(func() { item.inspect(records, l.now) })
	return item
}

// add reports whether the page goes on.
func (l *lister) add(item Item) bool {
	page := l.Read.Page
	l.More = l.items >= page.Limit || l.answerBytes >= page.MaxBytes
	if l.More {
		return false
	}
	l.items, l.answerBytes = l.items+1, l.Read.Into.Add(item)
	if !l.memory.Hold(l.answerBytes) {
		l.Problem = NoRoom(l.memory)
	}
	return l.Problem == nil
}

// folderOf returns a name up to the first separator after the prefix, if it has one.
func (l *lister) folderOf(name string) (string, bool) {
	separator := l.Read.Page.Separator
	if separator == "" {
		return "", false
	}
	rest, within := strings.CutPrefix(name, l.Read.Name)
	_, inside, found := strings.Cut(rest, separator)
	return name[:len(name)-len(inside)], within && found
}

// behind returns the lowest key above a name, and above all of its folder if it is in one.
func (l *lister) behind(name string) kv.Key {
	if folder, ok := l.folderOf(name); ok {
		return l.Read.space().Key(folder).AsPrefix().To
	}
	return l.Read.space().Key(name).Next()
}
