package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// A Txn runs Then if all its conditions hold, and Else if not, as one update. Each
// list has at most 1,024 entries, and an operation sees the effects of earlier ones.
type Txn struct {
	If         []Condition
	Then, Else []Op
}

// A Condition is a test of one key.
type Condition struct{ json conditionJSON }

type conditionJSON struct {
	keyJSON
	Revision *Revision `json:"revision,omitempty"`
	valueJSON
}

// RevisionIs holds if key is at revision r.
func RevisionIs(key string, r Revision) Condition {
	return Condition{conditionJSON{keyJSON: encodeKey(key), Revision: &r}}
}

// Absent holds if key does not exist.
func Absent(key string) Condition { return RevisionIs(key, 0) }

// ValueIs holds if key exists and has that value.
func ValueIs(key string, value []byte) Condition {
	return Condition{conditionJSON{keyJSON: encodeKey(key), valueJSON: encodeValue(value)}}
}

// An Op is one operation of a transaction.
type Op struct{ json opJSON }

type opJSON struct {
	Op string `json:"op"`
	keyJSON
	Prefix []byte `json:"prefix_base64,omitempty"`
	valueJSON
	TTL *ttlJSON `json:"ttl,omitempty"`
	By  *int64   `json:"by,omitempty"`
}

// A ttlJSON is how long a key lasts: for a time, or until the fence's lock ends.
type ttlJSON struct {
	time          time.Duration
	untilUnlocked bool
}

func (t ttlJSON) MarshalJSON() ([]byte, error) {
	if t.untilUnlocked {
		return json.Marshal("lock")
	}
	return json.Marshal(t.time.Seconds())
}

// OpGet reads a key.
func OpGet(key string) Op { return Op{opJSON{Op: "get", keyJSON: encodeKey(key)}} }

// OpPut sets a key.
func OpPut(key string, value []byte) Op {
	return Op{opJSON{Op: "put", keyJSON: encodeKey(key), valueJSON: encodeValue(value)}}
}

// OpPutTTL sets a key that is deleted after ttl.
func OpPutTTL(key string, value []byte, ttl time.Duration) Op {
	op := OpPut(key, value)
	op.json.TTL = &ttlJSON{time: ttl}
	return op
}

// OpPutUntilUnlocked sets a key that is deleted when the transaction's lock ends. It
// needs Lock.Txn, or the option Fence.
func OpPutUntilUnlocked(key string, value []byte) Op {
	op := OpPut(key, value)
	op.json.TTL = &ttlJSON{untilUnlocked: true}
	return op
}

// OpDelete removes a key.
func OpDelete(key string) Op { return Op{opJSON{Op: "delete", keyJSON: encodeKey(key)}} }

// OpDeletePrefix removes all keys that begin with prefix. An empty prefix is refused.
func OpDeletePrefix(prefix string) Op { return Op{opJSON{Op: "delete", Prefix: []byte(prefix)}} }

// OpAdd adds n to a key, as Client.Add does.
func OpAdd(key string, n int64) Op { return Op{opJSON{Op: "add", keyJSON: encodeKey(key), By: &n}} }

// A TxnResult is what a transaction did.
type TxnResult struct {
	// Succeeded reports whether the conditions held.
	Succeeded bool
	Revision  Revision
	// Results has an entry for each operation of the branch that ran.
	Results []OpResult
}

// An OpResult is what one operation did.
type OpResult struct {
	// Key is the operation's key, or its prefix.
	Key string
	// Value is what a get read, or the decimal sum of an add.
	Value []byte
	// Revision is the key's after the operation: zero if it is absent.
	Revision Revision
	// Deleted reports whether a delete found a key. Count is how many that of a prefix found.
	Deleted bool
	Count   int
}

// Txn runs a transaction. Conditions that do not hold are no error: see
// TxnResult.Succeeded. The only option that suits it is Fence.
func (c *Client) Txn(ctx context.Context, txn Txn, options ...WriteOption) (TxnResult, error) {
	body, err := txn.encode()
	if err != nil {
		return TxnResult{}, err
	}
	answer, err := doJSON[struct {
		Succeeded bool     `json:"succeeded"`
		Revision  Revision `json:"revision"`
		Results   []struct {
			itemJSON
			Deleted int `json:"deleted"`
		} `json:"results"`
	}](ctx, c, c.write(http.MethodPost, withOptions("/v1/txn", options), body))
	if err != nil {
		return TxnResult{}, err
	}
	result, branch := TxnResult{Succeeded: answer.Succeeded, Revision: answer.Revision}, txn.Else
	if answer.Succeeded {
		branch = txn.Then
	}
	for i, r := range answer.Results[:min(len(branch), len(answer.Results))] {
		op := branch[i].json
		if op.Op == "delete" {
			r.Revision = 0 // The answer has the update's.
		}
		one := OpResult{Key: op.key(), Value: r.bytes(), Revision: r.Revision, Deleted: r.Deleted > 0}
		if op.Prefix != nil {
			one.Key, one.Count = string(op.Prefix), r.Deleted
		}
		result.Results = append(result.Results, one)
	}
	return result, nil
}

func (t Txn) encode() ([]byte, error) {
	var body struct {
		If   []conditionJSON `json:"if,omitempty"`
		Then []opJSON        `json:"then,omitempty"`
		Else []opJSON        `json:"else,omitempty"`
	}
	for _, c := range t.If {
		body.If = append(body.If, c.json)
	}
	for _, op := range t.Then {
		body.Then = append(body.Then, op.json)
	}
	for _, op := range t.Else {
		body.Else = append(body.Else, op.json)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(body); err != nil {
		return nil, err
	}
	if out.Len() > maxTxnBytes {
		return nil, tooLarge("the transaction, as JSON,", out.Len(), maxTxnBytes)
	}
	return out.Bytes(), nil
}
