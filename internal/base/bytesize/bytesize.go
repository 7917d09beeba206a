// Package bytesize reads the sizes that users write: in the config, in flags and in requests.
package bytesize

import (
	"regexp"
	"strconv"
	"strings"
)

// A Size is a number of bytes.
type Size int64

var (
	syntax = regexp.MustCompile(`^([0-9]{1,15}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?$`)
	units  = []string{"B", "KiB", "MiB", "GiB", "TiB"}
)

// Parse reads 8GiB and Kubernetes's 8Gi as powers of 1,024, and 8GB as of 1,000.
func Parse(text string) (Size, error) {
	parts := syntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, strconv.ErrSyntax
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	step := 1000.0
	if parts[3] == "i" {
		step = 1024
	}
	for range strings.Index(" kmgt", parts[2]) {
		size *= step
	}
	return Size(min(size, 1<<62)), err
}

func (b Size) String() string {
	unit := 0
	for ; b != 0 && b%1024 == 0 && unit < len(units)-1; unit++ {
		b /= 1024
	}
	return strconv.FormatInt(int64(b), 10) + units[unit]
}
