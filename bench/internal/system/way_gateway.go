package system

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// A gateway calls one node with the JSON of etcd's API.
type gateway struct {
	unable
	http *HTTP
}

// A reply has the fields of any answer, of the gateway or of etcdctl.
type reply struct {
	Header    struct{ Revision json.Number }
	Kvs       []Pair
	Count     json.Number
	Succeeded bool
	ID        json.Number
	Key       []byte
}

func (r reply) value(key string, err error) ([]byte, error) {
	if err != nil || len(r.Kvs) == 0 {
		return nil, errors.Join(fmt.Errorf("%s is not read", key), err)
	}
	return r.Kvs[0].Value, nil
}

func (g gateway) call(ctx context.Context, path string, request object) (reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply{}, err
	}
	return post[reply](ctx, g.http, "/v3/"+path, body)
}

func (g gateway) Put(ctx context.Context, key string, value []byte) error {
	_, err := g.call(ctx, "kv/put", object{"key": []byte(key), "value": value})
	return err
}

func (g gateway) Get(ctx context.Context, key string) ([]byte, error) { return g.GetAt(ctx, key, 0) }

func (g gateway) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	got, err := g.call(ctx, "kv/range", object{"key": []byte(key), "revision": revision})
	return got.value(key, err)
}

func (g gateway) under(ctx context.Context, prefix string, countOnly bool) (reply, error) {
	return g.call(ctx, "kv/range", object{"key": []byte(prefix), "range_end": []byte(freshEnd(prefix)), "count_only": countOnly})
}

func (g gateway) List(ctx context.Context, prefix string) (int, error) {
	got, err := g.under(ctx, prefix, false)
	return len(got.Kvs), err
}

func (g gateway) Count(ctx context.Context, prefix string) (int, error) {
	got, err := g.under(ctx, prefix, true)
	count, _ := got.Count.Int64() // It is left out if it is zero.
	return int(count), err
}

func (g gateway) Txn(ctx context.Context, absent string, puts []Pair) error {
	type op struct {
		Put Pair `json:"request_put"`
	}
	var then []op
	for _, p := range puts {
		then = append(then, op{p})
	}
	got, err := g.call(ctx, "kv/txn", object{"compare": []object{{"key": []byte(absent), "target": "MOD", "mod_revision": 0}}, "success": then})
	return held(got.Succeeded, err)
}

func (g gateway) Watch(ctx context.Context, key string, heard func([]byte)) error {
	request, err := json.Marshal(object{"create_request": object{"key": []byte(key)}})
	if err != nil {
		return err
	}
	return g.http.stream(ctx, http.MethodPost, "/v3/watch", request, func(body io.Reader) error { return eachLine(body, heard) })
}

func (g gateway) withLease(ctx context.Context, use func(id json.Number) error) error {
	lease, err := g.call(ctx, "lease/grant", object{"TTL": leaseSeconds})
	if err == nil {
		err = use(lease.ID)
	}
	if err == nil {
		_, err = g.call(ctx, "lease/revoke", object{"ID": lease.ID.String()})
	}
	return err
}

func (g gateway) Lease(ctx context.Context, key string) error {
	return g.withLease(ctx, func(id json.Number) error {
		_, err := g.call(ctx, "kv/put", object{"key": []byte(key), "lease": id.String()})
		return err
	})
}

// WithLock releases the lock by ending its lease.
func (g gateway) WithLock(ctx context.Context, name string, held func(token uint64)) error {
	return g.withLease(ctx, func(id json.Number) error {
		lock, err := g.call(ctx, "lock/lock", object{"name": []byte(name), "lease": id.String()})
		if err != nil {
			return err
		}
		token, err := lock.Header.Revision.Int64()
		held(uint64(token))
		return err
	})
}

// Backup is left out: a snapshot as JSON is of no use to etcd's tools.
func (gateway) Backup(context.Context, string) error { return errors.ErrUnsupported }
