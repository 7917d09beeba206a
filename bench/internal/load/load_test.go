package load

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

type fault string

const (
	sound       fault = ""
	losesWrites fault = "loses writes"
	damages     fault = "damages values"
	mixesKeys   fault = "answers with another key's value"
	countsTwice fault = "counts twice"
	reusesToken fault = "reuses a token"
	refuses     fault = "refuses"
)

// memory is a store with at most one fault.
type memory struct {
	mu     sync.Mutex
	fault  fault
	values map[string][]byte
	token  uint64
	calls  int
}

func (m *memory) enter() (leave func()) {
	m.mu.Lock()
	m.calls++
	return m.mu.Unlock
}

func (m *memory) Put(_ context.Context, key string, value []byte) error {
	defer m.enter()()
	if m.fault == refuses {
		return errors.New("no room")
	}
	if m.fault != losesWrites {
		m.values[key] = bytes.Clone(value)
	}
	return nil
}

func (m *memory) Get(_ context.Context, key string) ([]byte, error) {
	defer m.enter()()
	if m.fault == mixesKeys {
		key = spread.Key(0)
	}
	value := bytes.Clone(m.values[key])
	if m.fault == damages {
		value[len(value)-1]++
	}
	return value, nil
}

func (m *memory) Increment(_ context.Context, key string) error {
	defer m.enter()()
	n, err := strconv.Atoi(string(m.values[key]))
	if m.fault == countsTwice {
		n++
	}
	m.values[key] = []byte(strconv.Itoa(n + 1))
	return err
}

func (m *memory) WithLock(_ context.Context, _ string, held func(uint64)) error {
	defer m.enter()()
	if m.fault != reusesToken || m.token == 0 {
		m.token++
	}
	held(m.token)
	return nil
}

// busy is a window that lasts for some hundreds of calls.
func (m *memory) busy(ctx context.Context) error {
	count := func() int {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.calls
	}
	for goal := count() + 500; count() < goal; {
		if err := Sleep(ctx, time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

var spread = NewDataset("key-", 50, 64)

func TestChecksPassASoundStoreAndCatchAFaultyOne(t *testing.T) {
	for _, test := range []struct {
		name     string
		workload Workload
		fault    fault
		want     string
	}{
		{"spread", Put(spread, 4), losesWrites, "lost an acknowledged write"},
		{"hot", Put(NewDataset("key-", 1, 64), 4), losesWrites, "lost an acknowledged write"},
		{"home", PutAtHome(spread, 1), losesWrites, "lost an acknowledged write"},
		{"put", Put(spread, 4), refuses, "no room"},
		{"get", Get(spread, 4), damages, "never written"},
		{"get", Get(spread, 4), mixesKeys, "never written"},
		{"count", Count(4), countsTwice, "the counter is"},
		{"lock", Lock(4), reusesToken, "held the lock after"},
	} {
		t.Run(test.name+" "+string(test.fault), func(t *testing.T) {
			run := func(f fault) error {
				store := &memory{values: map[string][]byte{}}
				target := Target{Conns: []Conn{store, store, store}}
				if err := spread.Preload(t.Context(), target, 0); err != nil {
					t.Fatal(err)
				}
				store.fault = f
				_, err := Run(t.Context(), target, test.workload, Plan{Window: store.busy})
				return err
			}
			if err := run(sound); err != nil {
				t.Errorf("a sound store failed: %v", err)
			}
			if err := run(test.fault); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

func TestOnlyCallsThatEndInTheWindowCount(t *testing.T) {
	const ms = time.Millisecond
	w := window{start: 1000 * ms, end: 3000 * ms, serverCPU: 8 * ms, generatorCPU: 4 * ms}
	got, err := w.result([][]call{
		{{0, 900 * ms}, {900 * ms, 1100 * ms}, {1100 * ms, 1200 * ms}, {1200 * ms, 3500 * ms}},
		{{1000 * ms, 1300 * ms}, {1300 * ms, 1700 * ms}},
	})
	want := Result{Rate: 2, P50: 200 * ms, P99: 400 * ms, Pause: 1300 * ms, ServerCPU: 2 * ms, GeneratorCPU: ms, Calls: 6}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := w.result([][]call{{{0, ms}}}); err == nil {
		t.Error("an empty window gave a result")
	}
}

func TestSummaryTakesMediansAndTheWorstPause(t *testing.T) {
	rounds := []Result{{Rate: 30, P99: 1, Pause: 9}, {Rate: 10, P99: 8, Pause: 2}, {Rate: 14, P99: 20, Pause: 1}}
	want := Summary{Result: Result{Rate: 14, P99: 8, Pause: 9}, Rounds: 3, MinRate: 10, MaxRate: 30}
	if got := Summarize(rounds); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := Summarize(rounds[:2]).Rate; got != 20 {
		t.Errorf("the median of 30 and 10 is %v", got)
	}
}
