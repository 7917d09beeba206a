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
	s                   *Service
	encode              Encoder
	memory, order, disk budget.Loan
	// tail follows the filed bytes. Once the file is mapped, it is that mapping.
	tail   []byte
	file   *os.File
	filed  int
	mapped bool
	gone   func()
	// rehearsing is set while it only borrows the disk, and files nothing.
	rehearsing bool
	// problem is why it has given up. If that is a loan which could not be raised, it had to come to need.
	problem *Problem
	lacking *budget.Loan
	need    int
}

func (s *Service) newSpool(caller auth.Caller) *Spool {
	memory := s.limits.AnswerBytes.Loan(caller.Name)
	return &Spool{s: s, memory: memory, order: memory, disk: s.limits.SpoolBytes.Loan(caller.Name)}
}

// Bytes returns all the keys. If they are Mapped, Close makes them unreadable.
func (s *Spool) Bytes() []byte { return s.tail }

// Mapped reports whether the keys lie in a file.
func (s *Spool) Mapped() bool { return s != nil && s.mapped }

// Len implements command.Sink.
func (s *Spool) Len() int { return s.filed + len(s.tail) }

// Hold implements command.Sink.
func (s *Spool) Hold(bytes int) bool { return s.raise(&s.order, bytes) }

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
	room := max(len(s.tail)+need, 2*cap(s.tail))
	if s.filed > 0 || room > windowBytes || !s.memory.Hold(room) {
		if len(s.tail) > 0 && !s.flush() {
			return false
		}
		if room = max(need, min(s.filed, pieceBytes)); room <= cap(s.tail) {
			return true
		}
	}
	if !s.raise(&s.memory, room) {
		return false
	}
	s.tail = append(make([]byte, 0, room), s.tail...)
	return true
}

func (s *Spool) raise(loan *budget.Loan, to int) bool {
	if s.problem == nil && !loan.Hold(to) {
		s.problem, s.lacking, s.need = NoRoom(loan), loan, to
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
	s.order.Repay()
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
	s.tail, s.file, s.filed, s.mapped, s.rehearsing, s.problem, s.lacking = nil, nil, 0, false, rehearsing, nil, nil
}

// await waits for its turn at what the last attempt has lacked, and reports whether another may follow.
// It holds nothing meanwhile, and asks for twice as much, so all attempts cost about two whole ones.
func (s *Spool) await(ctx context.Context) bool {
	loan := s.lacking
	s.Close()
	return ctx.Err() == nil && loan.Await(ctx, max(s.need, min(2*s.need, loan.Pool().Size)))
}

// Close gives back all that the spool holds.
func (s *Spool) Close() {
	if s != nil {
		s.begin(false)
		s.memory.Repay()
		s.order.Repay()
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
