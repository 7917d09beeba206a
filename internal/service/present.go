package service

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
	"github.com/latchkey-kv/latchkey/store"
)

const (
	// maxGathering is how many streams copy their present keys at once, since each renders
	// whole values. The rest wait their turn, which depends on no client.
	maxGathering = 8
	// pieceBytes is the most of them that one stream keeps in memory.
	pieceBytes = 64 << 10
)

var errNoRoom = errors.New("there is no room for the present keys")

// An Encoder appends one key to dst, in the form that a front end sends.
type Encoder func(dst []byte, key string, r kv.Record) []byte

// Present calls send with the stream's keys at one revision, after which the stream
// then begins. A cut must not wait for a client, so they are first copied: to memory
// if they are few, and else to a file.
func (st *Stream) Present(encode Encoder, send func(io.Reader)) *Problem {
	limits, few := st.s.limits, piece{room: budget.SmallBytes}
	memory, file := limits.EventBytes.Loan(st.caller.Name), limits.Connections.Loan(st.caller.Name)
	defer memory.Repay()
	if memory.Hold(pieceBytes) {
		few.room = pieceBytes
	}
	switch err := st.copyPresent(encode, &few); {
	case err == nil:
		send(&few)
		return nil
	case !errors.Is(err, errNoRoom):
		return ProblemOf(err)
	}
	// The file takes the place of a connection among those that may be open.
	if !file.Hold(1) {
		return NoRoom(&file)
	}
	defer file.Repay()
	meter := &spoolMeter{Loan: limits.SpoolBytes.Loan(st.caller.Name)}
	defer meter.Repay()
	spool, err := st.spoolPresent(encode, meter)
	if errors.Is(err, errNoRoom) {
		return NoRoom(&meter.Loan)
	} else if err != nil {
		return ProblemOf(err)
	}
	defer spool.Close()
	send(spool)
	return nil
}

func (st *Stream) copyPresent(encode Encoder, to io.Writer) error {
	defer st.s.gathering.enter().leave()
	cut, err := st.s.node.Store().Cut()
	if err != nil {
		return err
	}
	defer cut.Close()
	return st.writePresent(cut, encode, to)
}

func (st *Stream) spoolPresent(encode Encoder, meter *spoolMeter) (*node.Spool, error) {
	defer st.s.gathering.enter().leave()
	return st.s.node.Spool(func(cut *store.Cut, file io.Writer) error {
		buffered := bufio.NewWriterSize(io.MultiWriter(meter, file), pieceBytes)
		return errors.Join(st.writePresent(cut, encode, buffered), buffered.Flush())
	})
}

func (st *Stream) writePresent(cut *store.Cut, encode Encoder, to io.Writer) (failed error) {
	var b []byte
	put := func(k kv.Key, r kv.Record) bool {
		b = encode(b[:0], k.Name(), r)
		_, failed = to.Write(b)
		return failed == nil
	}
	st.after = cut.Revision()
	err := cut.Read(func(records kv.Content) {
		if k := kv.Data.Key(st.filter.Key); st.filter.Prefix {
			records.Range(k.AsPrefix())(put)
		} else if r := records.Record(k); r.Exists() {
			put(k, r)
		}
	})
	return cmp.Or(err, failed)
}

// A piece is a buffer that refuses to grow past its room.
type piece struct {
	bytes.Buffer
	room int
}

func (p *piece) Write(b []byte) (int, error) {
	if p.Len()+len(b) > p.room {
		return 0, errNoRoom
	}
	return p.Buffer.Write(b)
}

// A spoolMeter borrows each byte that is written to it. The only borrower may exceed
// the budget, or else a large enough prefix could never be watched.
type spoolMeter struct {
	budget.Loan
	bytes int
}

func (m *spoolMeter) Write(b []byte) (int, error) {
	m.bytes += len(b)
	if !m.Hold(m.bytes) {
		return 0, errNoRoom
	}
	return len(b), nil
}
