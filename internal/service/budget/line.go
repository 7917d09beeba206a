package budget

// A Line is a queue in which callers take turns, so that one with much in it keeps no other
// waiting for long. Its zero value is empty.
type Line[T any] struct {
	// turns are the callers that have something waiting, the next one first.
	turns   []string
	waiting map[string][]T
}

// Empty reports whether nothing waits.
func (l *Line[T]) Empty() bool { return len(l.turns) == 0 }

// Has reports whether a caller has something waiting.
func (l *Line[T]) Has(caller string) bool { return l.waiting[caller] != nil }

// Push puts an item behind its caller's others.
func (l *Line[T]) Push(caller string, item T) {
	if l.waiting == nil {
		l.waiting = make(map[string][]T)
	}
	if !l.Has(caller) {
		l.turns = append(l.turns, caller)
	}
	l.waiting[caller] = append(l.waiting[caller], item)
}

// Serve offers each caller's first item in turn, until so many have been taken or all have been declined.
func (l *Line[T]) Serve(most int, take func(T) bool) {
	for declined := 0; most > 0 && declined < len(l.turns); {
		caller := l.turns[0]
		items := l.waiting[caller]
		if declined++; take(items[0]) {
			clear(items[:1])
			items, declined, most = items[1:], 0, most-1
		}
		if l.turns = l.turns[1:]; len(items) == 0 {
			delete(l.waiting, caller)
		} else {
			l.turns, l.waiting[caller] = append(l.turns, caller), items
		}
	}
}
