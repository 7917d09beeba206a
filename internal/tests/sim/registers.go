package sim

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/anishathalye/porcupine"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/replica"
)

// The registers are a few keys that hold numbers, where zero is an absent key.
// Porcupine checks that some order of the calls explains what each one saw.
type registerState [3]int

const registerPrefix = "r/"

func registerKey(i int) string { return registerPrefix + strconv.Itoa(i) }

type callKind uint8

const (
	callGet callKind = iota
	callList
	callPut
	callSwap
	callAdd
	callDelete
	callClear
)

// A call is one operation on the registers, and what came back.
type call struct {
	kind     callKind
	register int
	// value is unique. A swap stores it only if the register holds expect.
	value, expect int

	saw registerState
	// count is a sum, how many keys were deleted, or 1 for a swap that succeeded.
	count int
	// unanswered calls are in the history only if they took effect.
	unanswered bool
}

var registerModel = porcupine.Model{
	Init: func() any { return registerState{} },
	Step: func(state, input, _ any) (bool, any) { return input.(*call).step(state.(registerState)) },
}

func (c *call) step(s registerState) (possible bool, next registerState) {
	r, present := &s[c.register], func(values ...int) (n int) {
		for _, v := range values {
			n += min(v, 1)
		}
		return n
	}
	switch c.kind {
	case callGet:
		possible = c.saw[c.register] == *r
	case callList:
		possible = c.saw == s
	case callPut:
		possible, *r = true, c.value
	case callSwap:
		possible = (*r == c.expect) == (c.count == 1 || c.unanswered)
		if *r == c.expect {
			*r = c.value
		}
	case callAdd:
		*r++
		possible = c.count == *r
	case callDelete:
		possible, *r = c.count == present(*r), 0
	case callClear:
		return c.count == present(s[:]...), registerState{}
	}
	return possible, s
}

type registers struct {
	history []porcupine.Operation
	// ticks orders calls and returns, even within one instant.
	ticks int64
	// seen is a recent state, so that swaps often succeed.
	seen registerState
	// refused has the values of writes answered 503, and open the calls that got
	// no answer.
	refused []int
	open    []porcupine.Operation
}

func (w *world) useRegisters(done func()) {
	regs := &w.clients.registers
	c := &call{
		kind:     pick(w.rand, callGet, callGet, callGet, callList, callPut, callPut, callSwap, callSwap, callAdd, callAdd, callDelete, callClear),
		register: pick(w.rand, 0, 0, 1, 2), value: w.unique() * 1000,
	}
	c.expect = regs.seen[c.register]
	regs.ticks++
	op := porcupine.Operation{Input: c, Call: regs.ticks}
	finish := func(answered bool) {
		regs.ticks++
		if answered {
			op.Return = regs.ticks
			regs.history = append(regs.history, op)
		}
		done()
	}
	switch {
	case c.kind == callGet:
		w.read(replica.Named(registerKey(c.register)), func(records kv.Content) { regs.look(c, records) }, finish)
	case c.kind == callList:
		w.read(replica.Everything, func(records kv.Content) { regs.look(c, records) }, finish)
	case c.kind > callSwap || w.oneIn(2):
		w.write(c.write(), func(answer command.Answer) {
			c.note(answer)
			finish(true)
		})
	default: // Without a key, a write is sent once, and known by its value.
		w.attempt(w.someNode(), c.write(), w.patience(), func(answer command.Answer, err error) {
			switch {
			case err == nil:
				c.note(answer)
			case errors.Is(err, replica.ErrNotApplied):
				regs.refused = append(regs.refused, c.value)
			default:
				c.unanswered, op.Return = true, math.MaxInt64
				regs.open = append(regs.open, op)
			}
			finish(err == nil)
		})
	}
}

func number(value []byte) int {
	n, _ := strconv.Atoi(string(value)) // An absent key is zero.
	return n
}

func (regs *registers) look(c *call, records kv.Content) {
	for i := range c.saw {
		c.saw[i] = number(records.Record(kv.Data.Key(registerKey(i))).Value)
	}
	regs.seen = c.saw
}

func (c *call) write() command.Write {
	key := registerKey(c.register)
	store := put(key, strconv.Itoa(c.value))
	expected := []command.Condition{{Key: key, ByValue: c.expect != 0, Value: []byte(strconv.Itoa(c.expect))}}
	if c.value%3 == 0 { // So wide a transaction takes no stripes.
		expected = slices.Repeat(expected, 32)
	}
	return command.Write{Command: map[callKind]command.Command{
		callPut:    store,
		callSwap:   &command.Txn{If: expected, Then: []command.Op{store.Op}},
		callAdd:    &command.Single{Op: command.Op{Kind: command.Add, Key: key, By: 1}},
		callDelete: &command.Single{Op: command.Op{Kind: command.Delete, Key: key}},
		callClear:  &command.DeletePrefix{Prefix: registerPrefix},
	}[c.kind]}
}

func (c *call) note(answer command.Answer) {
	switch {
	case c.kind == callAdd:
		c.count = number(answer.Results[0].Value)
	case c.kind == callClear:
		c.count = answer.Swept
	case answer.Succeeded, c.kind == callDelete && answer.Results[0].Existed:
		c.count = 1
	}
}

func (w *world) checkRegisters() {
	regs, stored := &w.clients.registers, make(map[int]int)
	for _, f := range w.oracle.history {
		for _, c := range f.Event(f.Outcome).Changes {
			if kv.Key(c.Key).HasPrefix(registerPrefix) && !c.Deleted && number(c.Value)%1000 == 0 {
				stored[number(c.Value)]++
				if stored[number(c.Value)] > 1 {
					w.failf("idempotency: the value %s was stored twice", c.Value)
				}
			}
		}
	}
	for _, value := range regs.refused {
		if stored[value] > 0 {
			w.failf("errors: the write of %d was answered 503, and applied", value)
		}
	}
	for _, op := range regs.open {
		if stored[op.Input.(*call).value] > 0 {
			regs.history = append(regs.history, op)
		}
	}
	// One last look shows that no acknowledged write has been lost.
	last := &call{kind: callList}
	_, err := w.coordinator().store.Read(func(records kv.Content) { regs.look(last, records) })
	w.must(err)
	regs.history = append(regs.history, porcupine.Operation{Input: last, Call: regs.ticks + 1, Return: regs.ticks + 2})
	if !porcupine.CheckOperations(registerModel, regs.history) {
		w.failf("linearizability: no order of the %d calls on the registers explains their answers", len(regs.history))
	}
}
