package compat

import (
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"
)

const module = "github.com/latchkey-kv/latchkey/"

// A listing describes an API in lines such that a compatible change only adds
// some. It takes in each internal type that the API hands to its users.
type listing struct {
	lines map[string]bool
	seen  map[*types.TypeName]bool
}

func list(packages ...*types.Package) []string {
	l := listing{map[string]bool{}, map[*types.TypeName]bool{}}
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				l.object(o)
			}
		}
	}
	return slices.Sorted(maps.Keys(l.lines))
}

func (l listing) add(format string, args ...any) { l.lines[fmt.Sprintf(format, args...)] = true }

func qualifier(p *types.Package) string { return strings.TrimPrefix(p.Path(), module) }

func nameOf(o types.Object) string { return qualifier(o.Pkg()) + "." + o.Name() }

func (l listing) object(o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		l.add("%s const %s = %s", nameOf(o), l.spell(o.Type()), o.Val().ExactString())
	case *types.Var:
		l.add("%s var %s", nameOf(o), l.spell(o.Type()))
	case *types.Func:
		l.add("%s %s", nameOf(o), l.spell(o.Type()))
	case *types.TypeName:
		if o.IsAlias() {
			l.add("%s = %s", nameOf(o), l.spell(o.Type()))
		} else {
			l.named(o)
		}
	}
}

func (l listing) named(o *types.TypeName) {
	if l.seen[o] || o.Pkg() == nil || !strings.HasPrefix(o.Pkg().Path(), module) {
		return
	}
	l.seen[o] = true
	name, t := nameOf(o), o.Type()
	if types.Comparable(t) {
		l.add("%s is comparable", name)
	}
	l.shape(name, "type", t.Underlying())
	for receiver, t := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for m := range types.NewMethodSet(t).Methods() {
			// A value's methods are a pointer's too.
			if m.Obj().Exported() && (receiver == "value" || !hasMethod(o.Type(), m.Obj())) {
				l.add("%s.%s %s method %s", name, m.Obj().Name(), receiver, l.spell(m.Obj().Type()))
			}
		}
	}
}

func hasMethod(t types.Type, m types.Object) bool {
	return types.NewMethodSet(t).Lookup(m.Pkg(), m.Name()) != nil
}

// shape gives each field a line, since a struct may grow. An interface's methods
// share one, since a new method breaks whoever implements it.
func (l listing) shape(name, kind string, t types.Type) {
	switch t := t.(type) {
	case *types.Struct:
		l.add("%s %s struct", name, kind)
		for f := range t.Fields() {
			if f.Exported() {
				l.shape(name+"."+f.Name(), map[bool]string{false: "field", true: "embedded"}[f.Embedded()], f.Type())
			}
		}
	case *types.Interface:
		var methods []string
		for m := range t.Methods() {
			if !m.Exported() {
				l.add("%s %s sealed interface", name, kind)
				return
			}
			methods = append(methods, m.Name())
		}
		l.add("%s %s interface{%s}", name, kind, strings.Join(methods, ", "))
	default:
		l.add("%s %s %s", name, kind, l.spell(t))
	}
}

// spell writes a type without the names of parameters, and lists the types in it.
func (l listing) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		l.named(t.Origin().Obj())
		for argument := range t.TypeArgs().Types() {
			l.spell(argument)
		}
	case *types.Signature:
		params := l.spellAll(t.Params())
		if t.Variadic() {
			params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
		}
		return strings.TrimSuffix(fmt.Sprintf("func(%s) (%s)", strings.Join(params, ", "), strings.Join(l.spellAll(t.Results()), ", ")), " ()")
	case *types.Map:
		l.spell(t.Key())
		l.spell(t.Elem())
	case interface{ Elem() types.Type }:
		l.spell(t.Elem())
	}
	return types.TypeString(t, qualifier)
}

func (l listing) spellAll(tuple *types.Tuple) (spelt []string) {
	for v := range tuple.Variables() {
		spelt = append(spelt, l.spell(v.Type()))
	}
	return spelt
}
