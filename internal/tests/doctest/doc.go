// Package doctest checks the manual against the files that it points to.
package doctest
