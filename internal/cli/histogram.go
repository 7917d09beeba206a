package cli

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketsPerE makes each bucket 2% wider than the last.
const bucketsPerE = 50

// A histogram counts durations, from a microsecond to hours, in fixed memory. It
// is safe for concurrent use.
type histogram [24 * bucketsPerE]atomic.Uint64

func (h *histogram) add(d time.Duration) {
	bucket := math.Round(bucketsPerE * math.Log(max(float64(d)/float64(time.Microsecond), 1)))
	h[min(int(bucket), len(h)-1)].Add(1)
}

func (h *histogram) count() (n uint64) {
	for i := range h {
		n += h[i].Load()
	}
	return n
}

// quantile returns, within about 1%, the duration that a share q do not exceed.
func (h *histogram) quantile(q float64) time.Duration {
	rank, bucket := uint64(math.Ceil(q*float64(h.count()))), 0
	for seen := h[0].Load(); seen < rank; seen += h[bucket].Load() {
		bucket++
	}
	return time.Duration(math.Round(math.Exp(float64(bucket)/bucketsPerE))) * time.Microsecond
}
