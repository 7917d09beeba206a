package faulttest

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

type verb string

const (
	get  verb = "get"
	put  verb = "put"
	swap verb = "swap"
)

// A call is one request about one key, with its answer. The empty value stands
// for an absent key, and no other is written twice.
type call struct {
	verb verb
	key  string
	// value is what was read, or was to be written. A swap writes it only over old.
	value, old string
	// refused means that a swap found another value.
	refused bool
	// unknown means that a write got no answer, and may take effect at any later time.
	unknown bool

	began, ended time.Duration
}

// register is what each key must appear to be.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		held, c := state.(string), input.(call)
		switch {
		case c.verb == get:
			return c.value == held, held
		case c.verb == swap && c.old != held:
			return c.refused || c.unknown, held
		default:
			return !c.refused, c.value
		}
	},
	DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
}

// checkLinearizable returns the first key whose calls fit no order, with
// porcupine's account of them. A check that runs out of time does not pass.
func checkLinearizable(calls []call) (key string, info porcupine.LinearizationInfo, result porcupine.CheckResult) {
	byKey := map[string][]porcupine.Operation{}
	for _, c := range calls {
		op := porcupine.Operation{Input: c, Call: int64(c.began), Return: int64(c.ended)}
		if c.unknown {
			op.Return = math.MaxInt64
		}
		byKey[c.key] = append(byKey[c.key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		info, result = checkKey(byKey[key])
		if result != porcupine.Ok {
			return key, info, result
		}
	}
	return "", info, porcupine.Ok
}

func checkKey(ops []porcupine.Operation) (porcupine.LinearizationInfo, porcupine.CheckResult) {
	result, info := porcupine.CheckOperationsVerbose(register, ops, time.Minute)
	return info, result
}

func TestCheckerTellsGoodHistoriesFromBad(t *testing.T) {
	putA := call{verb: put, value: "a", began: 1, ended: 2}
	lostB := call{verb: put, value: "b", unknown: true, began: 3, ended: 4}
	read := func(value string, at time.Duration) call {
		return call{verb: get, value: value, began: at, ended: at + 1}
	}
	for name, test := range map[string]struct {
		history []call
		want    porcupine.CheckResult
	}{
		"a read that overlaps a write":      {[]call{putA, read("", 1)}, porcupine.Ok},
		"an unanswered write, never seen":   {[]call{putA, lostB, read("a", 9)}, porcupine.Ok},
		"an unanswered write, seen late":    {[]call{putA, lostB, read("a", 5), read("b", 9)}, porcupine.Ok},
		"an unanswered write, seen and not": {[]call{putA, lostB, read("b", 5), read("a", 9)}, porcupine.Illegal},
		"a lost write":                      {[]call{putA, read("", 3)}, porcupine.Illegal},
		"a value that nobody wrote":         {[]call{putA, read("c", 3)}, porcupine.Illegal},
		"a swap refused without cause": {
			[]call{putA, {verb: swap, old: "a", value: "b", refused: true, began: 3, ended: 4}}, porcupine.Illegal},
		"two swaps of one value": {[]call{putA,
			{verb: swap, old: "a", value: "b", began: 3, ended: 6},
			{verb: swap, old: "a", value: "c", began: 4, ended: 5}}, porcupine.Illegal},
	} {
		if _, _, got := checkLinearizable(test.history); got != test.want {
			t.Errorf("%s: the checker says %s, want %s", name, got, test.want)
		}
	}
}
