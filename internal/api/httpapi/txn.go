package httpapi

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/latchkey-kv/latchkey/internal/base/duration"
	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service"
)

var (
	txnFields       = []string{"if", "then", "else"}
	conditionFields = []string{"key", "key_base64", "revision", "value", "value_base64"}
	opFields        = []string{"op", "key", "key_base64", "prefix", "prefix_base64", "value", "value_base64", "ttl", "by"}
	opKinds         = map[string]command.OpKind{"get": command.Get, "put": command.Put, "delete": command.Delete, "add": command.Add}
)

// parseTxn reads a transaction. If it is fenced, its puts may bind keys to the lock.
func parseTxn(body []byte, fenced bool) (*command.Txn, *service.Problem) {
	d, txn := newDecoder(body), new(command.Txn)
	d.object(txnFields, func(field string) {
		d.list(func() {
			switch field {
			case "if":
				txn.If = append(txn.If, d.condition())
			case "then":
				txn.Then = append(txn.Then, d.op(fenced))
			case "else":
				txn.Else = append(txn.Else, d.op(fenced))
			}
		})
	})
	return txn, d.end()
}

func (d *decoder) condition() (c command.Condition) {
	given := d.object(conditionFields, func(field string) {
		switch field {
		case "key", "key_base64":
			c.Key = string(d.bytes(field))
		case "revision":
			var ok bool
			c.Revision, ok = parseRevision(d.number())
			if !ok {
				d.fail("expected a whole number from 0 to %d", kv.MaxRevision)
			}
		default:
			c.ByValue, c.Value = true, d.value(field)
		}
	})
	d.refuse(service.CheckSought(c.Key))
	if countOf(given, "key") > 1 {
		d.fail("give only one of key and key_base64")
	} else if len(given) != 2 {
		d.fail("a condition needs exactly one of revision, value and value_base64")
	}
	return c
}

func (d *decoder) op(fenced bool) (op command.Op) {
	given := d.object(opFields, func(field string) {
		switch field {
		case "op":
			op.Kind = opKinds[d.text()]
		case "key", "key_base64", "prefix", "prefix_base64":
			op.Key = string(d.bytes(field))
		case "ttl":
			op.TTL, op.Bind = d.ttl()
		case "by":
			var err error
			op.By, err = strconv.ParseInt(d.number(), 10, 64)
			if err != nil {
				d.fail("expected a whole number that fits 64 bits")
			}
		default:
			op.Value = d.value(field)
		}
	})
	has := func(field string) bool { return slices.Contains(given, field) }
	if countOf(given, "prefix") > 0 {
		d.refuse(service.CheckName("prefix", op.Key))
		op.Key, op.Span = "", kv.Data.Key(op.Key).AsPrefix()
	} else if op.Kind == command.Get {
		d.refuse(service.CheckSought(op.Key))
	} else {
		d.refuse(service.CheckName("key", op.Key))
	}
	switch {
	case countOf(given, "key")+countOf(given, "prefix") > 1:
		d.fail("give only one of key, key_base64, prefix and prefix_base64")
	case op.Ranged() && op.Kind != command.Delete:
		d.fail("only a delete takes a prefix")
	case op.Kind == 0:
		d.fail("op must be put, delete, add or get")
	case op.Kind == command.Put && countOf(given, "value") != 1:
		d.fail("a put needs exactly one of value and value_base64")
	case op.Kind != command.Put && (countOf(given, "value") > 0 || has("ttl")):
		d.fail("only a put takes a value or a ttl")
	case (op.Kind == command.Add) != has("by"):
		d.fail("an add needs the field by, and no other op takes it")
	case op.Bind && !fenced:
		d.fail(`"ttl":"lock" needs lock=NAME&token=N in the URL`)
	}
	return op
}

// countOf counts the given fields that carry some bytes, as text or in base64.
func countOf(given []string, field string) (n int) {
	for _, g := range given {
		if strings.TrimSuffix(g, base64Suffix) == field {
			n++
		}
	}
	return n
}

const base64Suffix = "_base64"

func (d *decoder) bytes(field string) []byte {
	text := []byte(d.text())
	if !strings.HasSuffix(field, base64Suffix) {
		return text
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		d.fail("%v; use standard base64, with padding", err)
	}
	return decoded
}

func (d *decoder) value(field string) []byte {
	value := d.bytes(field)
	d.refuse(service.CheckValue(value))
	return value
}

func (d *decoder) ttl() (ttl time.Duration, bind bool) {
	token := d.next()
	text, quoted := token.String(), token.Kind() == '"'
	if text == "lock" {
		return 0, true
	}
	seconds, err := strconv.ParseFloat(text, 64)
	if quoted {
		ttl, err = duration.Parse(text)
		seconds = ttl.Seconds()
	}
	if err != nil || seconds < command.MinTTL.Seconds() || seconds > command.MaxTTL.Seconds() {
		d.fail(`expected a number of seconds from %v to %.0f, a duration such as "7d", or "lock"`, command.MinTTL.Seconds(), command.MaxTTL.Seconds())
	}
	return time.Duration(math.Round(seconds * float64(time.Second))), false
}

// decodedBytes is the most that a transaction's entries take, beside its body.
func decodedBytes(txn []byte) int {
	const entryBytes = 512
	return entryBytes * min(bytes.Count(txn, []byte("{")), 3*command.MaxTxnItems)
}
