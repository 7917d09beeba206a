package report

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Absent stands for a figure that was not measured. A rate, time or size of
// zero means that.
const Absent = "–"

// noise is how far from 1 a ratio must be to show a difference.
const noise = 0.2

// Count writes a whole number with commas.
func Count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Number writes a figure to three significant digits, and two decimals at most.
func Number(x float64) string {
	switch {
	case x < 9.995:
		return fmt.Sprintf("%.2f", x)
	case x < 99.95:
		return fmt.Sprintf("%.1f", x)
	}
	unit := math.Pow10(max(0, int(math.Log10(x))-2))
	return Count(int(math.Round(x/unit) * unit))
}

func measured(x float64, unit string) string {
	if x == 0 {
		return Absent
	}
	return Number(x) + unit
}

// Rate writes operations a second.
func Rate(perSecond float64) string { return measured(perSecond, "") }

// Time writes a duration in the unit that suits it.
func Time(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return measured(d.Seconds()*1e6, " µs")
	case d < time.Second:
		return measured(d.Seconds()*1e3, " ms")
	}
	return measured(d.Seconds(), " s")
}

// Bytes writes a size in decimal units.
func Bytes(n uint64) string {
	if n < 1e6 {
		return measured(float64(n)/1e3, " KB")
	}
	return measured(float64(n)/1e6, " MB")
}

// A Ratio compares two figures. It is zero if either was not measured.
type Ratio float64

// RatioOf returns figure over base.
func RatioOf[T float64 | uint64 | time.Duration](figure, base T) Ratio {
	if base == 0 {
		return 0
	}
	return Ratio(float64(figure) / float64(base))
}

func (r Ratio) String() string { return measured(float64(r), "×") }

// Percent writes the ratio as a share.
func (r Ratio) Percent() string { return measured(float64(r)*100, "%") }

// Standing says what a ratio of rates shows on a noisy machine.
func (r Ratio) Standing() string {
	switch {
	case r == 0:
		return Absent
	case r > 1+noise:
		return r.String() + " ahead"
	case r < 1-noise:
		return r.String() + " behind"
	}
	return r.String() + " level"
}
