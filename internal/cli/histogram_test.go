package cli

import (
	"testing"
	"time"
)

func TestQuantilesAreWithinAPercent(t *testing.T) {
	var h histogram
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Millisecond)
	}
	for _, q := range []float64{0.01, 0.5, 0.99, 1} {
		if got := h.quantile(q).Seconds(); got < q*0.989 || got > q*1.011 {
			t.Errorf("quantile %v of 1 ms to 1 s is %v s", q, got)
		}
	}
}
