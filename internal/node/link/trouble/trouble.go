// Package trouble keeps a list of what is wrong with a node's connections now.
package trouble

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// lifetime is how long a problem stays listed. One that lasts is reported
	// again by the next retry, so nobody has to notice that it has ended.
	lifetime = 5 * time.Second
	// logEvery is the least time between two log lines on one subject.
	logEvery = time.Minute
	// maxSubjects bounds the list and the log, which strangers can add to.
	maxSubjects = 64
)

// A Board lists at most one problem for each subject. It is safe for
// concurrent use.
type Board struct {
	log *slog.Logger

	mu       sync.Mutex
	problems map[string]problem
}

type problem struct {
	text             string
	reported, logged time.Time
}

// NewBoard returns an empty board that also writes to log.
func NewBoard(log *slog.Logger) *Board {
	return &Board{log: log, problems: map[string]problem{}}
}

// Report lists a problem, in place of the subject's last one.
func (b *Board) Report(subject, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(b.problems, func(_ string, p problem) bool {
		return now.Sub(p.reported) > lifetime && now.Sub(p.logged) > logEvery
	})
	p, known := b.problems[subject]
	if !known && len(b.problems) == maxSubjects {
		return
	}
	p.text, p.reported = text, now
	if now.Sub(p.logged) > logEvery {
		p.logged = now
		b.log.Warn(text)
	}
	b.problems[subject] = p
}

// Clear takes a subject's problem off the list at once.
func (b *Board) Clear(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p, known := b.problems[subject]; known {
		// The entry stays, so that a problem that flaps is not logged each time.
		b.problems[subject] = problem{logged: p.logged}
	}
}

// List returns the current problems, sorted.
func (b *Board) List() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var texts []string
	for _, p := range b.problems {
		if time.Since(p.reported) <= lifetime {
			texts = append(texts, p.text)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
