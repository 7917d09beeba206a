package dump

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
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
	return Entry{Key: string(k.Key), Value: k.Value, Tied: k.Lease != "" && k.Lease != "0"}, nil
}

func readEtcd(in io.Reader, summary *Summary, yield func(Entry) bool) error {
	var hasKeys, hasValues bool
	err := readRange(newDocument(in), summary, func(e Entry) bool {
		hasKeys, hasValues = true, hasValues || len(e.Value) > 0
		return yield(e)
	})
	if err == nil && hasKeys && !hasValues {
		err = errors.New("no key has a value, as with --keys-only, so it would blank them all")
	}
	if err != nil {
		return fmt.Errorf("%w; give the whole output of: etcdctl get --prefix PREFIX -w json", err)
	}
	return nil
}

func readHeader(d document) (revision uint64, _ error) {
	// etcdctl gives a number, and etcd's JSON gateway a string.
	header := struct{ Revision json.Number }{"0"}
	if err := d.Decode(&header); err != nil {
		return 0, err
	}
	revision, err := strconv.ParseUint(header.Revision.String(), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a revision", header.Revision)
	}
	return revision, nil
}

// readRange reads etcd's answer to a range request.
func readRange(d document, summary *Summary, yield func(Entry) bool) error {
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
		case "header":
			summary.Revision, err = readHeader(d)
		case "count":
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
	Key json.RawMessage `json:"key"`
	// Value is null if it is empty, as a folder's is, in the answers of Consul's HTTP API.
	Value json.RawMessage `json:"value"`
	Flags uint64          `json:"flags"`
}

func (k consulEntry) entry() (e Entry, _ error) {
	if !utf8.Valid(k.Key) || json.Unmarshal(k.Key, &e.Key) != nil {
		return e, errors.New("its key is missing, or is not UTF-8 text")
	}
	if k.Value == nil {
		return e, fmt.Errorf("%v has no value", e)
	}
	if json.Unmarshal(k.Value, &e.Value) != nil {
		return e, fmt.Errorf("the value of %v is not base64", e)
	}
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
