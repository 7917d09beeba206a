package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/replica"
	"github.com/latchkey-kv/latchkey/internal/service/audit"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	mebibyte = 1 << 20
	// success stands for the code of an operation that has no problem.
	success Code = ""
)

// A fixture is the service of a one-node cluster, and a caller of it.
type fixture struct {
	*Service
	t       *testing.T
	caller  auth.Caller
	endLife context.CancelCauseFunc
}

// newFixture also checks, at the end of the test, that nothing is left borrowed.
func newFixture(t *testing.T) fixture {
	t.Helper()
	t.Parallel()
	n, err := node.Start(node.Config{
		ID: 1, DataDir: t.TempDir(), PeerListen: "127.0.0.1:0", GossipListen: "127.0.0.1:0", HTTPAddr: "127.0.0.1:1", Size: 1,
		Settings:   cluster.Settings{Strategy: "central", ReadLease: 250 * time.Millisecond},
		QuotaBytes: 1 << 30, HistoryBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	if err != nil {
		t.Fatal(err)
	}
	life, endLife := context.WithCancelCause(context.Background())
	f := fixture{Service: New(life, n, budget.New(budget.Memory()), audit.New(slog.New(slog.DiscardHandler)), auth.NewKeyring(nil)), t: t, endLife: endLife}
	for _, pool := range f.limits.Pools {
		pool.Reserve = 0 // Tests shrink the pools.
	}
	t.Cleanup(func() {
		endLife(nil)
		for _, b := range f.limits.Pools {
			if b.Used() != 0 {
				t.Errorf("%d of %s are still borrowed", b.Used(), b.Label)
			}
		}
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	f.eventually("the node serves", n.Ready)
	return f
}

func (f fixture) as(caller auth.Caller) fixture {
	f.caller = caller
	return f
}

func (f fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	testkit.Eventually(f.t, what, holds)
}

func (f fixture) start(op Operation) *Batch {
	f.t.Helper()
	run, p := f.Start(f.caller, &op)
	f.check(p, success)
	return run
}

func (f fixture) startBatch(ops ...Operation) *Batch {
	f.t.Helper()
	run, p := f.StartBatch(f.caller, len(ops), func(i int, op *Operation) *Problem {
		*op = ops[i]
		return nil
	})
	f.check(p, success)
	return run
}

// alone runs op as a request of its own.
func (f fixture) alone(op Operation) Outcome {
	run, p := f.Start(f.caller, &op)
	if p != nil {
		return Outcome{Problem: p}
	}
	return f.first(run)
}

func (f fixture) first(run *Batch) Outcome {
	defer run.Close()
	_, o := run.Next(f.t.Context())
	return *o
}

// want runs op alone, and checks how it ends.
func (f fixture) want(code Code, op Operation) Outcome {
	f.t.Helper()
	o := f.alone(op)
	f.check(o.Problem, code)
	return o
}

func (f fixture) check(p *Problem, want Code) {
	f.t.Helper()
	if p == nil && want != success || p != nil && p.Code != want {
		f.t.Fatalf("got the problem %+v; want %q", p, want)
	}
}

func get(key string) Operation { return Operation{Read: Read{Name: key}} }

func put(key, value string) Operation {
	return Operation{Command: &command.Single{Op: command.Op{Kind: command.Put, Key: key, Value: []byte(value)}}}
}

func txn(then ...command.Op) Operation { return Operation{Command: &command.Txn{Then: then}} }

func acquire(name string, wait time.Duration) Operation {
	return Operation{Command: &command.Acquire{Name: name, TTL: time.Hour, Wait: wait}}
}

// items is a Sink whose answer is the items' values.
type items struct {
	all   []Item
	bytes int
}

func (*items) Begin(kv.Revision) {}

func (s *items) Add(item Item) int {
	s.all, s.bytes = append(s.all, item), s.bytes+len(item.Record.Value)
	return s.bytes
}

func list(prefix string, page Page) Operation {
	return Operation{Read: Read{Name: prefix, Page: &page, Into: new(items)}}
}

// lock returns the zero LockInfo if the lock is free.
func (f fixture) lock(name string) command.LockInfo {
	var found items
	if f.alone(Operation{Read: Read{Name: name, Locks: true, Into: &found}}).Problem != nil {
		return command.LockInfo{}
	}
	return found.all[0].Lock
}

func nest(ops ...command.Op) command.Op {
	return command.Op{Kind: command.Nest, Txn: &command.Txn{Then: ops}}
}

// No parser stands before the service here, as none may in another front end.
func TestTheSameRulesHoldAloneAndInABatch(t *testing.T) {
	f := newFixture(t)
	var anyone auth.Caller
	tenant, reader := auth.NewCaller("", auth.Grant{Prefix: "a/"}), auth.NewCaller("", auth.Grant{ReadOnly: true})
	getA, putB := command.Op{Kind: command.Get, Key: "a/1"}, command.Op{Kind: command.Put, Key: "b"}
	large := command.Op{Kind: command.Put, Key: "b", Value: make([]byte, mebibyte)}
	for name, c := range map[string]struct {
		caller auth.Caller
		op     Operation
		want   Code
	}{
		"empty key":             {anyone, get(""), BadRequest},
		"long key":              {anyone, put(strings.Repeat("k", command.MaxKeyBytes+1), ""), BadRequest},
		"binary key":            {anyone, txn(command.Op{Kind: command.Get, Key: "\xff"}), success},
		"binary lock":           {anyone, acquire("\xff", 0), BadRequest},
		"binary fence":          {anyone, Operation{Command: put("b", "").Command, Fence: command.Fence{Lock: "\xff", Token: 1}}, BadRequest},
		"range of locks":        {anyone, txn(command.Op{Kind: command.Delete, Span: kv.Locks.All()}), BadRequest},
		"range into locks":      {anyone, txn(selection(command.Range{Span: kv.Span{From: "k", To: "m"}})), BadRequest},
		"put of a range":        {anyone, txn(command.Op{Kind: command.Put, Span: kv.Data.All()}), BadRequest},
		"nest of nothing":       {anyone, txn(command.Op{Kind: command.Nest}), BadRequest},
		"too much nested":       {anyone, txn(slices.Repeat([]command.Op{nest(slices.Repeat([]command.Op{putB}, 1024)...)}, 5)...), TooLarge},
		"large value":           {anyone, put("b", strings.Repeat("v", command.MaxValueBytes+1)), TooLarge},
		"long branch":           {anyone, txn(slices.Repeat([]command.Op{putB}, 1025)...), TooLarge},
		"large transaction":     {anyone, txn(large, large, large, large), TooLarge},
		"short TTL":             {anyone, txn(command.Op{Kind: command.Put, Key: "b", TTL: time.Millisecond}), BadRequest},
		"bound to no lock":      {anyone, txn(command.Op{Kind: command.Put, Key: "b", Bind: true}), BadRequest},
		"token of no lock":      {anyone, Operation{Command: put("b", "").Command, Fence: command.Fence{Token: 1}}, BadRequest},
		"lock without TTL":      {anyone, Operation{Command: &command.Acquire{Name: "l"}}, BadRequest},
		"binary owner":          {anyone, Operation{Command: &command.Acquire{Name: "l", TTL: time.Hour, Owner: "\xff"}}, BadRequest},
		"delete of everything":  {anyone, Operation{Command: &command.DeletePrefix{}}, BadRequest},
		"unprintable retry key": {anyone, Operation{Command: put("b", "").Command, IdempotencyKey: "\n"}, BadRequest},

		"own key":           {tenant, get("a/1"), NotFound},
		"own transaction":   {tenant, txn(getA), success},
		"own range":         {tenant, txn(command.Op{Kind: command.Delete, Span: kv.Data.Key("a/").AsPrefix()}), success},
		"wider range":       {tenant, txn(command.Op{Kind: command.Delete, Span: kv.Data.Key("a/").Onward()}), Forbidden},
		"wider test":        {tenant, Operation{Command: &command.Txn{If: []command.Condition{{Span: kv.Data.All()}}}}, Forbidden},
		"wider span":        {tenant, txn(selection(command.Range{Span: kv.Data.All()})), Forbidden},
		"wider history":     {tenant, Operation{Read: Read{Name: "a", History: &History{Prefix: true}}}, Forbidden},
		"foreign nested":    {tenant, txn(nest(putB)), Forbidden},
		"absent lease":      {tenant, Operation{Command: &command.RevokeLease{ID: 1}}, NotFound},
		"tenant compacts":   {tenant, Operation{Command: &command.Compact{Floor: 1}}, Forbidden},
		"foreign key":       {tenant, get("b"), Forbidden},
		"wider list":        {tenant, list("", Page{}), Forbidden},
		"wider delete":      {tenant, Operation{Command: &command.DeletePrefix{Prefix: "a"}}, Forbidden},
		"foreign condition": {tenant, Operation{Command: &command.Txn{If: []command.Condition{{Key: "b"}}}}, Forbidden},
		"foreign else":      {tenant, Operation{Command: &command.Txn{Else: []command.Op{putB}}}, Forbidden},
		"foreign fence":     {tenant, Operation{Command: put("a/1", "").Command, Fence: command.Fence{Lock: "b", Token: 1}}, Forbidden},
		"foreign acquire":   {tenant, acquire("b", 0), Forbidden},
		"foreign renewal":   {tenant, Operation{Command: &command.Renew{Name: "b"}}, Forbidden},
		"foreign release":   {tenant, Operation{Command: &command.Release{Name: "b"}}, Forbidden},

		"reader gets":         {reader, Operation{Command: txn(getA).Command, IdempotencyKey: "k"}, success},
		"reader puts":         {reader, put("b", ""), Forbidden},
		"reader puts in else": {reader, Operation{Command: &command.Txn{Then: []command.Op{getA}, Else: []command.Op{putB}}}, Forbidden},
		"reader deletes all":  {reader, txn(command.Op{Kind: command.Delete, Span: kv.Data.All()}), Forbidden},
		"reader locks":        {reader, acquire("l", 0), Forbidden},
	} {
		f := f.as(c.caller)
		for way, o := range map[string]Outcome{"alone": f.alone(c.op), "in a batch": f.first(f.startBatch(c.op))} {
			if p := o.Problem; p == nil && c.want != success || p != nil && p.Code != c.want {
				t.Errorf("%s, %s: got the problem %+v; want %q", name, way, p, c.want)
			}
		}
	}
	if usage := f.node.Store().Usage(); usage.Keys != 0 || usage.ReceiptBytes != 0 {
		t.Errorf("something was left behind: %+v", usage)
	}
}

func TestAPageEndsAtEitherOfItsLimits(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"a", "b", "c"} {
		f.want(success, put(key, "12345"))
	}
	for page, want := range map[Page]string{
		{Limit: 3, MaxBytes: 99}:             "abc false",
		{Limit: 2, MaxBytes: 99}:             "ab true",
		{Limit: 9, MaxBytes: 6}:              "ab true",
		{Limit: 9, MaxBytes: 99, After: "a"}: "bc false",
	} {
		op, names := list("", page), ""
		o := f.want(success, op)
		for _, item := range op.Read.Into.(*items).all {
			names += item.Name
		}
		if got := fmt.Sprint(names, " ", o.More); got != want {
			t.Errorf("%+v: got %s; want %s", page, got, want)
		}
	}
}

func TestARequestGivesUpItsPlaceBeforeItsAnswerIsSent(t *testing.T) {
	f := newFixture(t)
	f.limits.Requests.Size = 1
	run := f.start(put("a", "1"))
	defer run.Close()
	f.want(Overloaded, put("b", "1"))
	run.Next(t.Context())
	f.want(NotFound, get("b"))
}

func TestAWaitEndsWithItsClientOrWithTheNode(t *testing.T) {
	f := newFixture(t)
	f.want(success, acquire("l", 0))
	client, hangUp := context.WithCancel(t.Context())
	for _, c := range []struct {
		ctx context.Context
		end func()
	}{{client, hangUp}, {t.Context(), func() { f.endLife(errors.New("closing")) }}} {
		run := f.start(acquire("l", time.Hour))
		f.eventually("it waits", func() bool { return len(f.lock("l").Waiters) == 1 })
		c.end()
		_, o := run.Next(c.ctx)
		f.check(o.Problem, OutcomeUnknown)
		run.Close()
		f.eventually("it has left", func() bool { return len(f.lock("l").Waiters) == 0 })
	}
}

func TestClosingARunReleasesUnheardGrantsAndStartsNothingMore(t *testing.T) {
	f := newFixture(t)
	fetch := txn(command.Op{Kind: command.Get, Key: "n"}, command.Op{Kind: command.Add, Key: "n", By: 1})
	run := f.startBatch(append(slices.Repeat([]Operation{fetch}, 2*maxFetches), acquire("l", 0))...)
	f.eventually("the lock is granted", func() bool { return f.lock("l").Holders != nil })
	run.Close()
	f.eventually("the lock is free", func() bool { return f.lock("l").Holders == nil })
	if got := string(f.want(success, get("n")).Record.Value); got != fmt.Sprint(maxFetches) {
		t.Errorf("%s transactions ran; want %d", got, maxFetches)
	}
}

func TestEachErrorSaysWhetherTheWriteMayHaveHappened(t *testing.T) {
	full := &fs.PathError{Op: "write", Path: "log", Err: syscall.ENOSPC}
	for err, want := range map[error]Code{
		fmt.Errorf("%w: %w", replica.ErrNotApplied, full):           NoSpace,
		fmt.Errorf("%w: %w", replica.ErrNotApplied, syscall.EDQUOT): NoSpace,
		fmt.Errorf("%w: %w", replica.ErrNotApplied, syscall.EIO):    NotApplied,
		fmt.Errorf("%w: %w", replica.ErrOutcomeUnknown, full):       OutcomeUnknown,
		store.ErrClosed: NotApplied,
	} {
		if got := ProblemOf(err).Code; got != want {
			t.Errorf("%v: got %v; want %v", err, got, want)
		}
	}
}

func TestFullReceiptsAskForARetry(t *testing.T) {
	c, o := call{flight: &flight{answer: command.Answer{Refusal: command.ReceiptsFull}}}, Outcome{}
	c.conclude(&o)
	if o.Problem.Code != Overloaded || o.Decided {
		t.Errorf("got %+v; want an undecided overload", o)
	}
}

func TestOnlyAnUnlimitedTokenSeesTheWholeCluster(t *testing.T) {
	f := newFixture(t)
	f.want(success, put("a/1", "v"))
	for grant, want := range map[auth.Grant]Code{{}: success, {Prefix: "a/"}: Forbidden, {ReadOnly: true}: Forbidden} {
		caller := auth.NewCaller("", grant)
		_, p := f.Admin(caller, "backup")
		f.check(p, want)
		if status, _ := f.Status(caller); (status.Usage.Digest != 0) != (want == success) {
			t.Errorf("%+v sees the digest %v", caller, status.Usage.Digest)
		}
	}
}

func TestAWatchIsCheckedAndBeginsAfterItsPresentKeys(t *testing.T) {
	f, tenant := newFixture(t), auth.NewCaller("", auth.Grant{Prefix: "a/"})
	f.limits.Watchers.Size = 1
	for w, want := range map[Watch]Code{
		{}:                                     BadRequest,
		{Key: "a/", Consistency: node.Stale}:   BadRequest,
		{Prefix: true}:                         Forbidden,
		{Span: kv.Data.All()}:                  Forbidden,
		{Key: "a/", Resumes: true, After: 1e9}: HistoryGone,
	} {
		_, p := f.Watch(tenant, w, func() {})
		f.check(p, want)
	}
	large := strings.Repeat("v", pieceBytes)
	for key, value := range map[string]string{"a/1": large, "a/2": "small", "a/3": large, "a/4": "last", "b": "another's"} {
		f.want(success, put(key, value))
	}
	stream, p := f.Watch(tenant, Watch{Key: "a/", Prefix: true}, func() {})
	f.check(p, success)
	defer stream.Close()
	_, p = f.Watch(tenant, Watch{Key: "a/"}, func() {})
	f.check(p, Overloaded)

	var got []string
	values := func(dst []byte, _ string, r kv.Record) []byte { return append(dst, r.Value...) }
	f.check(stream.Present(t.Context(), values, func(piece []byte) error {
		got = append(got, string(piece))
		f.want(success, put("a/4", "too late"))
		return nil
	}), success)
	if want := []string{large, "small" + large, "last"}; !slices.Equal(got, want) {
		t.Errorf("got %.9q; want %.9q", got, want)
	}
}

func TestEveryLargeAnswerIsChargedBeforeItHasAnEffect(t *testing.T) {
	f := newFixture(t)
	f.limits.AnswerBytes.Size = 5 * mebibyte / 2
	f.want(success, put("big", strings.Repeat("v", mebibyte)))
	counting := txn(command.Op{Kind: command.Get, Key: "big"}, command.Op{Kind: command.Add, Key: "n", By: 1})
	repeated, fresh := counting, counting
	repeated.IdempotencyKey, fresh.IdempotencyKey = "repeated", "fresh"
	first := f.want(success, repeated)

	unsent := f.start(repeated)
	unsent.Next(t.Context())
	for _, op := range []Operation{get("big"), list("big", Page{Limit: 1, MaxBytes: 1}), counting, repeated, fresh} {
		if o := f.want(Overloaded, op); o.Decided {
			t.Errorf("the refusal of %+v has a revision", op)
		}
		f.check(f.first(f.startBatch(op)).Problem, Overloaded)
	}
	if n := f.want(success, txn(command.Op{Kind: command.Get, Key: "n"})).Answer.Results[0].Value; string(n) != "1" {
		t.Errorf("%s transactions were applied; want only the first", n)
	}
	unsent.Close()
	f.want(success, fresh) // Its refusal was not remembered.
	if again := f.want(success, repeated); again.Revision != first.Revision {
		t.Errorf("the repeat has revision %d; want %d", again.Revision, first.Revision)
	}
}
