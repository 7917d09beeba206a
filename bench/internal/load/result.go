package load

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/latchkey-kv/latchkey/bench/internal/proc"
)

// A Result is what one measurement found.
type Result struct {
	Rate         float64       `json:"per_second"`
	P50          time.Duration `json:"p50_ns"`
	P99          time.Duration `json:"p99_ns"`
	Pause        time.Duration `json:"longest_pause_ns"`        // The longest time in which no call ended.
	ServerCPU    time.Duration `json:"server_cpu_ns_per_op"`    // Of all nodes together.
	GeneratorCPU time.Duration `json:"generator_cpu_ns_per_op"` // The client library's work included.
	Memory       proc.Memory   `json:"peak_memory"`             // Of the largest node.
	Calls        int           `json:"calls"`                   // Those outside the window too.
}

// Times in a call and a window count from the start of the warm-up.
type call struct{ start, end time.Duration }

type window struct {
	start, end              time.Duration
	serverCPU, generatorCPU time.Duration
	memory                  proc.Memory
}

// result counts the calls that ended in the window, whenever they began.
func (w window) result(callers [][]call) (Result, error) {
	result := Result{Memory: w.memory}
	var latencies []time.Duration
	ends := []time.Duration{w.start, w.end}
	for _, calls := range callers {
		result.Calls += len(calls)
		for _, c := range calls {
			if w.start <= c.end && c.end < w.end {
				latencies = append(latencies, c.end-c.start)
				ends = append(ends, c.end)
			}
		}
	}
	if len(latencies) == 0 {
		return Result{}, errors.New("no call ended during the measurement; raise -duration")
	}
	slices.Sort(latencies)
	slices.Sort(ends)
	for i := range ends[1:] {
		result.Pause = max(result.Pause, ends[i+1]-ends[i])
	}
	count := time.Duration(len(latencies))
	result.Rate = float64(count) / (w.end - w.start).Seconds()
	result.P50, result.P99 = percentile(latencies, 50), percentile(latencies, 99)
	result.ServerCPU, result.GeneratorCPU = w.serverCPU/count, w.generatorCPU/count
	return result, nil
}

// percentile is by nearest rank, so it is always a latency that some call saw.
func percentile(sorted []time.Duration, percent int) time.Duration {
	return sorted[(len(sorted)*percent+99)/100-1]
}

// A Summary gathers the rounds of one measurement. Pause and Memory are the
// worst of any round, and the other figures are medians.
type Summary struct {
	Result
	Rounds           int
	MinRate, MaxRate float64
}

// Summarize returns the zero Summary for no rounds.
func Summarize(rounds []Result) Summary {
	if len(rounds) == 0 {
		return Summary{}
	}
	s := Summary{Rounds: len(rounds), MinRate: math.Inf(1)}
	for _, r := range rounds {
		s.MinRate, s.MaxRate = min(s.MinRate, r.Rate), max(s.MaxRate, r.Rate)
		s.Pause, s.Memory = max(s.Pause, r.Pause), s.Memory.Max(r.Memory)
		s.Calls += r.Calls
	}
	s.Rate = median(rounds, func(r Result) float64 { return r.Rate })
	s.P50 = median(rounds, func(r Result) time.Duration { return r.P50 })
	s.P99 = median(rounds, func(r Result) time.Duration { return r.P99 })
	s.ServerCPU = median(rounds, func(r Result) time.Duration { return r.ServerCPU })
	s.GeneratorCPU = median(rounds, func(r Result) time.Duration { return r.GeneratorCPU })
	return s
}

func median[T float64 | time.Duration](rounds []Result, figure func(Result) T) T {
	sorted := slices.SortedFunc(slices.Values(rounds), func(a, b Result) int { return cmp.Compare(figure(a), figure(b)) })
	return (figure(sorted[(len(sorted)-1)/2]) + figure(sorted[len(sorted)/2])) / 2
}
