// Package invariant stops a node whose own code has gone wrong, before the
// wrong state reaches its disk or a client. Bad input is never a reason.
package invariant

import "fmt"

// Broken panics with the values that disagree. Call it under an if, so that a
// check that holds costs no more than its comparison.
func Broken(format string, values ...any) {
	panic("latchkey has a bug; please report this: " + fmt.Sprintf(format, values...))
}
