package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/load"
	"github.com/latchkey-kv/latchkey/bench/internal/system"
)

// A feature is a row of the table.
type feature struct {
	name, title string
	measure     func(context.Context, cell) error
}

var importing = feature{"import", "Import: keys", measureImport}

// Those that write come after those that read, so that both systems are read at the same size. etcd
// goes on ending leases after its measurement, so that is the last.
var features = []feature{
	{"export", "Export: keys", measureExport},
	{"backup", "Backup: keys", measureSaving},
	{"restore", "Restore: keys", measureRestoring},
	{"get-lone", "Get, 1 caller", getting(1)},
	{"get", "Get, 64 callers", getting(manyCallers)},
	{"list", "List of 1,000 keys, 4 callers", measureList},
	{"count", "Count of all keys, 1 caller", measureCount},
	{"history", "Get of a past value, 64 callers", measurePast},
	{"put-lone", "Put, 1 caller", putting(1)},
	{"put", "Put, 64 callers", putting(manyCallers)},
	{"txn", "Transaction of 2 puts, 64 callers", transacting(2, manyCallers)},
	{"txn-wide", "Transaction of 100 puts, 4 callers", transacting(100, 4)},
	{"watch", "Put until its watcher has it, 16 callers", measureWatch},
	{"lock", "One lock, 16 callers", measureLock},
	{"lease", "Lease with a key, taken and ended, 64 callers", measureLease},
	{"expiry", "TTLs that end together, a tenth of the keys: keys", measureEnding},
}

func featureNames() []string {
	names := []string{importing.name}
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

func counted(want, got int, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("it found %d keys of %d", got, want)
	}
	return err
}

func measureImport(ctx context.Context, c cell) error {
	write, err := c.way(0).Import(c.data)
	if err != nil {
		return err
	}
	if err := c.once(ctx, func(ctx context.Context) (int, error) { return c.data.Keys, write(ctx) }); err != nil {
		return err
	}
	return c.data.Check(ctx, c.grpc.Conns[1])
}

func measureExport(ctx context.Context, c cell) error {
	return c.once(ctx, func(ctx context.Context) (int, error) {
		keys, err := c.way(0).Export(ctx, c.data.Prefix)
		return keys, counted(c.data.Keys, keys, err)
	})
}

// withBackup gives use the path for a backup, in a directory of its own.
func (c cell) withBackup(use func(path string) error) error {
	dir, err := os.MkdirTemp(c.dir, "latchkey-bench-")
	if err != nil {
		return err
	}
	return errors.Join(use(filepath.Join(dir, "backup")), os.RemoveAll(dir))
}

func measureSaving(ctx context.Context, c cell) error {
	return c.withBackup(func(path string) error {
		return c.once(ctx, func(ctx context.Context) (int, error) {
			if err := c.way(0).Backup(ctx, path); err != nil {
				return 0, err
			}
			if saved, err := os.Stat(path); err != nil || saved.Size() < int64(c.data.Keys) {
				return 0, errors.Join(errors.New("the backup cannot hold the keys"), err)
			}
			return c.data.Keys, nil
		})
	})
}

func measureRestoring(ctx context.Context, c cell) error {
	way, ok := c.way(0).(system.Restorer)
	if !ok {
		return errors.ErrUnsupported
	}
	return c.withBackup(func(path string) error {
		if err := c.way(0).Backup(ctx, path); err != nil {
			return err
		}
		return c.once(ctx, func(ctx context.Context) (int, error) { return c.data.Keys, way.Restore(ctx, path, path+".data") })
	})
}

func getting(callers int) func(context.Context, cell) error {
	return func(ctx context.Context, c cell) error { return c.hold(ctx, load.Get(c.data, c.crowdOf(callers))) }
}

func putting(callers int) func(context.Context, cell) error {
	return func(ctx context.Context, c cell) error { return c.hold(ctx, load.Put(c.data, c.crowdOf(callers))) }
}

func measureList(ctx context.Context, c cell) error {
	return c.repeat(ctx, 4, func(ctx context.Context, _, node int) error {
		key := c.data.Key(rand.IntN(c.data.Keys))
		keys, err := c.way(node).List(ctx, key[:len(key)-len("999")])
		return counted(1000, keys, err)
	})
}

func measureCount(ctx context.Context, c cell) error {
	return c.repeat(ctx, 1, func(ctx context.Context, _, node int) error {
		keys, err := c.way(node).Count(ctx, c.data.Prefix)
		return counted(c.data.Keys, keys, err)
	})
}

// pairs returns new values for some keys that lie evenly apart, from a random one on.
func (c cell) pairs(count int) (pairs []system.Pair) {
	step, stamp := c.data.Keys/count, rand.Uint64()
	for i := rand.IntN(step); len(pairs) < count; i += step {
		pairs = append(pairs, system.Pair{Key: []byte(c.data.Key(i)), Value: c.data.Value(nil, i, stamp)})
	}
	return pairs
}

const absentKey = "absent"

func measurePast(ctx context.Context, c cell) error {
	past, writer := c.pairs(100), system.WayTo(c.grpc, 0)
	if err := writer.Txn(ctx, absentKey, past); err != nil {
		return err
	}
	revision, err := system.Revision(ctx, c.grpc)
	if err != nil {
		return err
	}
	var present []system.Pair
	for _, p := range past {
		value := bytes.Clone(p.Value)
		value[8]++ // The stamp.
		present = append(present, system.Pair{Key: p.Key, Value: value})
	}
	if err := writer.Txn(ctx, absentKey, present); err != nil {
		return err
	}
	return c.repeat(ctx, manyCallers, func(ctx context.Context, _, node int) error {
		p := past[rand.IntN(len(past))]
		value, err := c.way(node).GetAt(ctx, string(p.Key), revision)
		if err == nil && !bytes.Equal(value, p.Value) {
			return fmt.Errorf("%s had another value at revision %d", p.Key, revision)
		}
		return err
	})
}

func transacting(puts, callers int) func(context.Context, cell) error {
	return func(ctx context.Context, c cell) error {
		err := c.repeat(ctx, callers, func(ctx context.Context, caller, node int) error {
			return c.way(node).Txn(ctx, absentKey+strconv.Itoa(caller), c.pairs(puts))
		})
		return errors.Join(err, c.data.Check(ctx, c.grpc.Conns[0]))
	}
}

// An echo is a key with a watcher on the next node.
type echo struct {
	key      string
	writer   system.Way
	messages chan []byte
	ended    chan error
}

// sound puts a new value, and waits until the watcher has it.
func (e echo) sound(ctx context.Context) error {
	value := strconv.AppendUint(nil, rand.Uint64(), 36)
	encoded := base64.StdEncoding.AppendEncode(nil, value)
	for err := e.writer.Put(ctx, e.key, value); ; {
		if err != nil {
			return err
		}
		select {
		case message := <-e.messages:
			if bytes.Contains(message, value) || bytes.Contains(message, encoded) {
				return nil
			}
		case err = <-e.ended:
			err = errors.Join(errors.New("the watch has ended"), err)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
}

// begin sounds until the watch is in force, which not every interface tells.
func (e echo) begin(ctx context.Context) (err error) {
	for patience := 20 * time.Millisecond; patience < waitLimit; patience *= 2 {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err = e.sound(attempt)
		over := attempt.Err() != nil
		cancel()
		if err == nil || !over {
			break
		}
	}
	return err
}

func measureWatch(ctx context.Context, c cell) error {
	echoes := make([]echo, c.crowdOf(lockCallers))
	return c.hold(ctx, load.Custom(len(echoes), func(ctx context.Context, _ load.Target) (load.Call, load.Check, error) {
		for i := range echoes {
			e := echo{fmt.Sprint("echo-", c.name, i), c.way(i), make(chan []byte, 64), make(chan error, 1)}
			echoes[i] = e
			go func() {
				e.ended <- c.way(i+1).Watch(ctx, e.key, func(message []byte) {
					select {
					case e.messages <- bytes.Clone(message):
					case <-ctx.Done():
					}
				})
			}()
		}
		err := load.Each(ctx, 0, len(echoes), len(echoes), func(ctx context.Context, i int) error { return echoes[i].begin(ctx) })
		return func(ctx context.Context, caller, _ int) error { return echoes[caller].sound(ctx) }, nil, err
	}))
}

func measureLock(ctx context.Context, c cell) error {
	if !c.byCommands() {
		return c.hold(ctx, load.Lock(lockCallers))
	}
	return c.repeat(ctx, lockCallers, func(ctx context.Context, _, node int) error { return c.way(node).WithLock(ctx, "lock", nil) })
}

func measureLease(ctx context.Context, c cell) error {
	const prefix = "leased-"
	err := c.repeat(ctx, manyCallers, func(ctx context.Context, caller, node int) error {
		return c.way(node).Lease(ctx, prefix+strconv.Itoa(caller))
	})
	left, countErr := system.WayTo(c.grpc, 0).Count(ctx, prefix)
	return errors.Join(err, counted(0, left, countErr))
}

// endingLimit ends the measurement of a system that would take minutes. Its pace so far counts.
const endingLimit = 10 * time.Second

func measureEnding(ctx context.Context, c cell) error {
	data := load.NewDataset(fmt.Sprint("ending-", rand.Uint32(), "-"), c.data.Keys/10, valueBytes)
	put := func(data load.Dataset, seconds func() int64) error {
		return load.Each(ctx, 0, data.Keys, data.Callers(), func(ctx context.Context, i int) error { return c.way(i).PutFor(ctx, data.Key(i), seconds()) })
	}
	// A sample shows how long it takes to write the keys.
	const sampled, margin = 10, 2 * time.Second
	start := time.Now()
	if err := put(load.NewDataset("sample-", data.Keys/sampled, valueBytes), func() int64 { return 3600 }); err != nil {
		return err
	}
	due := time.Now().Add(time.Since(start)*sampled*3/2 + margin)
	if err := put(data, func() int64 { return max(1, int64(math.Ceil(time.Until(due).Seconds()))) }); err != nil {
		return err
	}
	count := func(ctx context.Context) (int, error) { return system.WayTo(c.grpc, 0).Count(ctx, data.Prefix) }
	left, err := count(ctx)
	if time.Now().After(due) {
		return errors.New("the TTLs could not all be set before the first would end")
	}
	view, viewErr := c.view(ctx)
	if err := errors.Join(counted(data.Keys, left, err), viewErr, load.Sleep(ctx, time.Until(due))); err != nil {
		return err
	}
	err = c.once(ctx, func(ctx context.Context) (_ int, err error) {
		for left > 0 && err == nil && time.Since(due) < endingLimit {
			_ = load.Sleep(ctx, 100*time.Millisecond) // If it fails, so does the count.
			left, err = count(ctx)
		}
		return data.Keys - left, err
	})
	after, viewErr := c.view(ctx)
	if viewErr == nil && after != view {
		viewErr = fmt.Errorf("the view changed meanwhile, from epoch %d to %d", view, after)
	}
	return errors.Join(err, viewErr)
}

// view returns the epoch of Latchkey, and zero for etcd.
func (c cell) view(ctx context.Context) (uint64, error) {
	if c.cluster == nil {
		return 0, nil
	}
	return c.cluster.Epoch(ctx)
}
