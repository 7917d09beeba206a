// Package ginmode keeps gin from ending the program, before main, with a panic at
// a GIN_MODE that it does not know, such as "production".
//
// Go initializes packages in the order of their paths, each once its imports are
// ready. This one needs only os and sorts ahead of net/http, which needs os too and
// which gin needs. So it runs before gin, provided that it imports nothing more.
package ginmode

import "os"

const variable = "GIN_MODE"

// hidden is the value that was taken out of the environment, if any.
var hidden string

func init() {
	switch mode := os.Getenv(variable); mode {
	case "", "debug", "release", "test":
	default:
		hidden = mode
		_ = os.Unsetenv(variable) // It cannot fail on Unix.
	}
}

// Restore puts the variable back, for the rest of the program and its children.
// Call it from the init of a package that imports gin.
func Restore() {
	if hidden != "" {
		_ = os.Setenv(variable, hidden) // It was a valid entry before.
	}
}
