package command

import (
	"bytes"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/codec"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Txn runs Then if all its conditions hold, and Else if not, in one update.
type Txn struct {
	If         []Condition
	Then, Else []Op
}

// A Condition compares a key's value if ByValue is set, and else its revision.
// An absent key has revision zero, and no value.
type Condition struct {
	Key      string
	Revision kv.Revision
	ByValue  bool
	Value    []byte
}

func (c *Condition) holds(d *draft) bool {
	r := d.get(kv.Data.Key(c.Key))
	if c.ByValue {
		return r.Exists() && bytes.Equal(r.Value, c.Value)
	}
	return r.Revision == c.Revision
}

// Branch returns the operations that run, given whether the conditions held.
func (t *Txn) Branch(succeeded bool) []Op {
	if succeeded {
		return t.Then
	}
	return t.Else
}

func (t *Txn) names(visit func(string)) {
	for _, c := range t.If {
		visit(c.Key)
	}
	for _, op := range slices.Concat(t.Then, t.Else) {
		visit(op.Key)
	}
}

func (t *Txn) decide(d *draft) Answer {
	d.metered = true
	answer := Answer{Succeeded: !slices.ContainsFunc(t.If, func(c Condition) bool { return !c.holds(d) })}
	answerBytes := 0
	for _, op := range t.Branch(answer.Succeeded) {
		result, refusal := op.run(d)
		answerBytes += len(result.Value)
		if answerBytes > MaxTxnBytes {
			refusal = AnswerTooLarge
		}
		answer.Results = append(answer.Results, result)
		if refusal != Accepted {
			d.rollBack()
			clear(answer.Results) // Their number still tells which operation failed.
			answer.Refusal = refusal
			break
		}
	}
	return answer
}

func (t *Txn) describe(c *codec.Coder) {
	for i := range codec.Len(c, &t.If) {
		codec.String(c, &t.If[i].Key)
		codec.Uint(c, &t.If[i].Revision)
		codec.Bool(c, &t.If[i].ByValue)
		codec.Bytes(c, &t.If[i].Value)
	}
	for _, branch := range []*[]Op{&t.Then, &t.Else} {
		for i := range codec.Len(c, branch) {
			(*branch)[i].describe(c)
		}
	}
}
