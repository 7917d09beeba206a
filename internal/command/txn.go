package command

import (
	"cmp"
	"iter"
	"slices"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
)

// Txn runs Then if all its conditions hold, and Else if not, in one update. Each
// operation sees the effects of those before it. Conditions never do, not even those
// of a nested transaction.
type Txn struct {
	If         []Condition
	Then, Else []Op
}

// Branch returns the operations that run, given whether the conditions held.
func (t *Txn) Branch(succeeded bool) []Op {
	if succeeded {
		return t.Then
	}
	return t.Else
}

// Culprit returns the operation that caused a refusal, given the answer's results.
func (t *Txn) Culprit(succeeded bool, results []Result) *Op {
	last := len(results) - 1
	op := &t.Branch(succeeded)[last]
	if op.Kind == Nest {
		return op.Txn.Culprit(results[last].Succeeded, results[last].Results)
	}
	return op
}

// Ops yields the operations of both branches, and those nested in them.
func (t *Txn) Ops() iter.Seq[*Op] {
	return func(yield func(*Op) bool) { t.walk(yield) }
}

// Has reports whether any of those is of a sort.
func (t *Txn) Has(sort func(*Op) bool) bool {
	return !t.walk(func(op *Op) bool { return !sort(op) })
}

func (t *Txn) walk(yield func(*Op) bool) bool {
	for _, branch := range [...][]Op{t.Then, t.Else} {
		for i := range branch {
			if op := &branch[i]; !yield(op) || op.Kind == Nest && !op.Txn.walk(yield) {
				return false
			}
		}
	}
	return true
}

// Conditions yields t's conditions, and those nested in it.
func (t *Txn) Conditions() iter.Seq[*Condition] {
	return func(yield func(*Condition) bool) {
		own := func(t *Txn) bool {
			for i := range t.If {
				if !yield(&t.If[i]) {
					return false
				}
			}
			return true
		}
		_ = own(t) && t.walk(func(op *Op) bool { return op.Kind != Nest || own(op.Txn) })
	}
}

func (t *Txn) names(visit func(string)) {
	for c := range t.Conditions() {
		if !c.Ranged() {
			visit(c.Key)
		}
	}
	for op := range t.Ops() {
		op.names(visit)
	}
}

func (t *Txn) decide(d *draft) Answer { return t.answer(d) }

func (t *Txn) answer(d *draft) Answer {
	d.metered = true
	result, refusal := t.run(d)
	if refusal != Accepted {
		d.rollBack()
	}
	return Answer{Refusal: refusal, Succeeded: result.Succeeded, Results: result.Results}
}

// run stops at a refusal. The results then only tell which operation caused it.
func (t *Txn) run(d *draft) (Result, Refusal) {
	all := Result{Succeeded: !slices.ContainsFunc(t.If, func(c Condition) bool { return !c.holds(d) || d.overloaded() })}
	if refusal := d.effort.excess(); refusal != Accepted {
		return Result{}, refusal
	}
	branch := t.Branch(all.Succeeded)
	all.Results = slices.Grow(all.Results, len(branch))
	for i := range branch {
		result, refusal := branch[i].run(d)
		refusal = cmp.Or(d.effort.excess(), refusal)
		if refusal != Accepted {
			clear(all.Results)
			all.Results = append(all.Results, Result{Succeeded: result.Succeeded, Results: result.Results})
			return all, refusal
		}
		all.Results = append(all.Results, result)
	}
	return all, Accepted
}

func (t *Txn) describe(c *codec.Coder) {
	for i := range codec.Len(c, &t.If) {
		t.If[i].describe(c)
	}
	for _, branch := range []*[]Op{&t.Then, &t.Else} {
		for i := range codec.Len(c, branch) {
			(*branch)[i].describe(c)
		}
	}
}
