package service

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/service/auth"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

const (
	// pieceBytes is the least that a spool writes to its file at once.
	pieceBytes = 64 << 10
	// framingBytes is about what an encoder adds to a key and its value.
	framingBytes = 80
)

// An Encoder appends one key to dst, in the form that a front end sends.
type Encoder func(dst []byte, key string, r kv.Record) []byte

// A Spool holds the encoded keys of an answer until its client has them, since a cut must not wait
// for a client. They stay in memory if they are few and there is room. Otherwise they go to a
// nameless file, which is then mapped. It is a command.Sink. A nil Spool can be closed.
type Spool struct {
	s      *Service
	encode Encoder
	// memory is for the tail, and for so many bytes of keys that are being sorted.
	memory, disk room
	sorting      int
	// tail follows the filed bytes. Once the file is mapped, it is that mapping.
	tail   []byte
	file   *os.File
	filed  int
	mapped bool
	gone   func()
	// rehearsing is set while it only borrows the disk, and files nothing.
	rehearsing bool
	// problem is why it has given up, and lacking is set if that is a loan which could not be raised.
	problem *Problem
	lacking bool
}

// A room is a loan, and what to wait for before the next attempt.
type room struct {
	budget.Loan
	wanted int
}

func (s *Service) newSpool(caller auth.Caller) *Spool {
	return &Spool{s: s, memory: room{Loan: s.limits.AnswerBytes.Loan(caller.Name)}, disk: room{Loan: s.limits.SpoolBytes.Loan(caller.Name)}}
}

// Bytes returns all the keys. If they are Mapped, Close makes them unreadable.
func (s *Spool) Bytes() []byte { return s.tail }

// Mapped reports whether the keys lie in a file.
func (s *Spool) Mapped() bool { return s != nil && s.mapped }

// Len implements command.Sink.
func (s *Spool) Len() int { return s.filed + len(s.tail) }

// Hold implements command.Sink. A small sort is lent for nothing, apart from its answer.
func (s *Spool) Hold(bytes int) bool {
	if bytes <= budget.SmallBytes {
		return s.problem == nil
	}
	s.sorting = max(s.sorting, bytes)
	return s.raise(&s.memory, s.sorting+cap(s.tail))
}

// Add implements command.Sink. The first key never touches the file.
func (s *Spool) Add(k kv.Key, r kv.Record) bool {
	if need := len(k) + len(r.Value) + framingBytes; len(s.tail)+need > cap(s.tail) && !s.makeRoom(need) {
		return false
	}
	if s.tail = s.encode(s.tail, k.Name(), r); s.Len() > maxAnswerBytes {
		s.problem = Overloaded.Because("the answer would take more than 2 GiB, which no message can; read the keys in pages")
	}
	return s.problem == nil
}

func (s *Spool) makeRoom(need int) bool {
	size := max(len(s.tail)+need, 2*cap(s.tail))
	if s.filed > 0 || size > windowBytes || !s.memory.Hold(s.sorting+size) {
		if len(s.tail) > 0 && !s.flush() {
			return false
		}
		if size = max(need, min(s.filed, pieceBytes)); size <= cap(s.tail) {
			return true
		}
	}
	if !s.raise(&s.memory, s.sorting+size) {
		return false
	}
	s.tail = append(make([]byte, 0, size), s.tail...)
	return true
}

// raise wants twice what it lacks, so all attempts cost about two whole ones. It wants only half of the
// pool's rest, since a pool in use is never all free.
func (s *Spool) raise(r *room, to int) bool {
	if s.problem == nil && !r.Hold(to) {
		s.problem, s.lacking, r.wanted = NoRoom(&r.Loan), true, to+max(min(to, (r.Pool().Size-to)/2), 0)
	}
	return s.problem == nil
}

func (s *Spool) flush() bool {
	if !s.raise(&s.disk, s.Len()) {
		return false
	}
	var err error
	if s.file == nil && !s.rehearsing {
		s.file, s.gone, err = s.s.node.AnswerFile()
	}
	if s.file != nil {
		_, err = s.file.Write(s.tail)
	}
	s.filed, s.tail, s.problem = s.Len(), s.tail[:0], ProblemOf(err)
	return err == nil
}

// finish comes after the last key, and gives back what only the reading has needed. A rehearsal keeps it all.
func (s *Spool) finish() *Problem {
	if s.rehearsing {
		return s.problem
	}
	if s.problem == nil && (s.file != nil || !s.memory.Hold(cap(s.tail))) && s.flush() {
		mapping, err := unix.Mmap(int(s.file.Fd()), 0, s.filed, unix.PROT_READ, unix.MAP_SHARED)
		s.problem = ProblemOf(errors.Join(err, s.file.Close()))
		s.tail, s.file, s.filed, s.mapped = mapping, nil, 0, err == nil
	}
	if s.mapped {
		s.memory.Repay()
		s.disk.Lower(s.Len())
	} else {
		s.memory.Lower(cap(s.tail))
		s.disk.Repay()
	}
	return s.problem
}

// begin drops the keys, and keeps the loans for the next attempt.
func (s *Spool) begin(rehearsing bool) {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is wanted.
	}
	if s.mapped {
		_ = unix.Munmap(s.tail) // It fails only for what is no mapping.
	}
	if s.gone != nil {
		s.gone()
		s.gone = nil
	}
	s.tail, s.file, s.filed, s.sorting, s.mapped, s.rehearsing, s.problem, s.lacking = nil, nil, 0, 0, false, rehearsing, nil, false
}

// await waits for all that the attempts so far have lacked, and reports whether another may follow.
// It holds no memory meanwhile, and the disk only while it waits for memory, so no two wait for each other.
func (s *Spool) await(ctx context.Context) bool {
	s.Close()
	return ctx.Err() == nil && s.disk.Await(ctx, s.disk.wanted) && s.memory.Await(ctx, s.memory.wanted)
}

// Close gives back all that the spool holds.
func (s *Spool) Close() {
	if s != nil {
		s.begin(false)
		s.memory.Repay()
		s.disk.Repay()
	}
}

// Abandon is Close for an owner that cannot tell whether the bytes are still being read. They stay
// valid for as long as the spool can be reached.
func (s *Spool) Abandon() {
	if !s.Mapped() {
		s.Close()
		return
	}
	runtime.AddCleanup(s, (*Spool).Close, new(*s))
	time.AfterFunc(time.Second, runtime.GC) // A quiet node would keep the file for minutes.
}
