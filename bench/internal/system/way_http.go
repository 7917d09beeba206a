package system

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

func (h *HTTP) GetAt(ctx context.Context, key string, revision int64) ([]byte, error) {
	return h.Get(ctx, fmt.Sprint(key, "?revision=", revision))
}

func (h *HTTP) List(ctx context.Context, prefix string) (int, error) {
	page, err := Decode[struct {
		Items []struct {
			Key   string `json:"key"`
			Value []byte `json:"value_base64"`
		} `json:"items"`
	}](ctx, h, http.MethodGet, "/v1/kv?prefix="+prefix)
	return len(page.Items), err
}

// txnJSON is the body of Way.Txn in Latchkey's API.
func txnJSON(absent string, puts []Pair) []byte {
	type put struct {
		Op    string `json:"op"`
		Key   string `json:"key"`
		Value []byte `json:"value_base64"`
	}
	var then []put
	for _, p := range puts {
		then = append(then, put{"put", string(p.Key), p.Value})
	}
	body, _ := json.Marshal(object{"if": []object{{"key": absent, "revision": 0}}, "then": then}) // It has nothing that can fail.
	return body
}

type object map[string]any

func (h *HTTP) Txn(ctx context.Context, absent string, puts []Pair) error {
	answer, err := post[struct{ Succeeded bool }](ctx, h, "/v1/txn", txnJSON(absent, puts))
	return held(answer.Succeeded, err)
}

func post[T any](ctx context.Context, h *HTTP, path string, body []byte) (decoded T, err error) {
	answer, err := h.Call(ctx, http.MethodPost, path, body)
	if err == nil {
		err = json.Unmarshal(answer, &decoded)
	}
	return decoded, err
}

func (h *HTTP) Watch(ctx context.Context, key string, heard func([]byte)) error {
	return h.stream(ctx, http.MethodGet, "/v1/watch?key="+key, nil, func(body io.Reader) error { return eachLine(body, heard) })
}

func (h *HTTP) stream(ctx context.Context, method, path string, request []byte, read func(io.Reader) error) error {
	body, err := h.Open(ctx, method, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	return read(body)
}

func (h *HTTP) Lease(ctx context.Context, key string) (putErr error) {
	err := h.WithLock(ctx, key, func(token uint64) {
		putErr = h.Put(ctx, fmt.Sprint(key, "?ttl=lock&lock=", key, "&token=", token), nil)
	})
	return errors.Join(err, putErr)
}

func (h *HTTP) Backup(ctx context.Context, path string) error {
	return h.stream(ctx, http.MethodGet, "/v1/backup", nil, func(body io.Reader) error { return saveAs(path, body) })
}

// saveAs syncs the file, as both systems' commands do.
func saveAs(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
