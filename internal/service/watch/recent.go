package watch

import (
	"sync"
	"time"
)

const (
	// generationBytes and generationTime bound one generation of a recent.
	generationBytes = 4 << 20
	generationTime  = 5 * time.Second
)

// A recent keeps the work that one watcher has just done, for the others that are
// about to need it. It has two generations, and drops the older one whenever the
// newer is full or old. A value larger than a generation has one to itself. It is
// safe for concurrent use, and its zero value is empty.
type recent[K comparable, V any] struct {
	mu           sync.Mutex
	newer, older map[K]V
	newerBytes   int
	// aging is set while a timer is due to call age.
	aging bool
}

func (r *recent[K, V]) put(key K, value V, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newerBytes+bytes > generationBytes {
		r.rotate()
	}
	if r.newer == nil {
		r.newer = make(map[K]V)
	}
	r.newer[key] = value
	r.newerBytes += bytes
	if !r.aging {
		r.aging = true
		time.AfterFunc(generationTime, r.age)
	}
}

func (r *recent[K, V]) get(key K) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok = r.newer[key]
	if !ok {
		value, ok = r.older[key]
	}
	return value, ok
}

// find returns any value that fits.
func (r *recent[K, V]) find(fits func(V) bool) (none V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, generation := range []map[K]V{r.newer, r.older} {
		for _, value := range generation {
			if fits(value) {
				return value, true
			}
		}
	}
	return none, false
}

func (r *recent[K, V]) rotate() { r.older, r.newer, r.newerBytes = r.newer, nil, 0 }

func (r *recent[K, V]) age() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rotate()
	r.aging = r.older != nil
	if r.aging {
		time.AfterFunc(generationTime, r.age)
	}
}
