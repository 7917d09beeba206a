package dump

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// A document is one large JSON value, which is read piece by piece.
type document struct {
	*json.Decoder
	// room is what the next piece may take.
	room *io.LimitedReader
}

func newDocument(in io.Reader) document {
	room := &io.LimitedReader{R: in, N: maxEntryBytes}
	return document{json.NewDecoder(room), room}
}

func (d document) expect(want json.Delim) error {
	got, err := d.Token()
	if err != nil {
		return plainly(err)
	}
	if got != want {
		return fmt.Errorf("%q is missing at byte %d", want, d.InputOffset())
	}
	return nil
}

func (d document) end(closing json.Delim) error {
	if err := d.expect(closing); err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows its end, so import each dump by itself")
	}
	return nil
}

var errUnwanted = errors.New("no more entries are wanted")

// A foreignEntry is an element of another store's list.
type foreignEntry interface{ entry() (Entry, error) }

// readList reads the elements of a list up to its closing bracket.
func readList[E foreignEntry](d document, yield func(Entry) bool) error {
	if err := d.expect('['); err != nil {
		return err
	}
	for number := 1; d.More(); number++ {
		var element E
		var e Entry
		d.room.N = maxEntryBytes
		err := d.Decode(&element)
		if err == nil {
			e, err = element.entry()
		}
		switch {
		case err != nil && d.room.N == 0:
			return fmt.Errorf("entry %d is larger than a key and a value can be", number)
		case err != nil:
			return fmt.Errorf("entry %d: %w", number, plainly(err))
		case !yield(e):
			return errUnwanted
		}
	}
	return nil
}

type etcdEntry struct {
	Key []byte `json:"key"`
	// Value is absent if it is empty.
	Value []byte      `json:"value"`
	Lease json.Number `json:"lease"`
}

func (k etcdEntry) entry() (Entry, error) {
	e := Entry{Key: string(k.Key), Value: k.Value}
	if k.Lease != "" && k.Lease != "0" {
		e.Lost = "etcd's lease, and so never expire"
	}
	return e, nil
}

func readEtcd(in io.Reader, yield func(Entry) bool) error {
	if err := readRange(newDocument(in), yield); err != nil {
		return fmt.Errorf("%w; give the whole output of: etcdctl get --prefix PREFIX -w json", err)
	}
	return nil
}

// readRange reads etcd's answer to a range request.
func readRange(d document, yield func(Entry) bool) error {
	if err := d.expect('{'); err != nil {
		return err
	}
	for d.More() {
		field, err := d.Token()
		if err != nil {
			return plainly(err)
		}
		var more bool
		switch field {
		case "kvs":
			err = readList[etcdEntry](d, yield)
			if err == nil {
				err = d.expect(']')
			}
		case "more":
			err = d.Decode(&more)
		case "header", "count":
			err = d.Decode(new(json.RawMessage))
		default:
			err = fmt.Errorf("the field %.64q is unknown", field)
		}
		if err != nil {
			return plainly(err)
		}
		if more {
			return errors.New("etcd left keys out of it, as --limit makes it do")
		}
	}
	return d.end('}')
}

type consulEntry struct {
	// Key is kept as it stands, since decoding would replace bytes that are not UTF-8.
	Key   json.RawMessage `json:"key"`
	Value *[]byte         `json:"value"`
	Flags uint64          `json:"flags"`
}

func (k consulEntry) entry() (e Entry, _ error) {
	if !utf8.Valid(k.Key) || json.Unmarshal(k.Key, &e.Key) != nil {
		return e, errors.New("its key is missing, or is not UTF-8 text")
	}
	if k.Value == nil {
		return e, fmt.Errorf("%v has no value", e)
	}
	e.Value = *k.Value
	if k.Flags != 0 {
		e.Lost = "Consul's flags"
	}
	return e, nil
}

func readConsul(in io.Reader, yield func(Entry) bool) error {
	d := newDocument(in)
	err := readList[consulEntry](d, yield)
	if err == nil {
		err = d.end(']')
	}
	if err != nil {
		return fmt.Errorf("%w; give the whole output of: consul kv export", err)
	}
	return nil
}
