package link

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

var snapshot = bytes.Repeat([]byte("snapshot "), pieceBytes/3)

func TestASnapshotComesFromALinkedPeer(t *testing.T) {
	for _, secrets := range [][]string{nil, {"secret"}} {
		a, b := start(t, run(1, 1, 1), secrets...), start(t, run(2, 2, 2), secrets...)
		b.find(a) // So a knows b's address only from the link.
		a.awaitLink(b)
		stream, err := a.Fetch(t.Context(), 2)
		must(t, err)
		got, err := io.ReadAll(stream)
		must(t, errors.Join(err, stream.Close()))
		if !bytes.Equal(got, snapshot) {
			t.Errorf("got %d bytes, want %d", len(got), len(snapshot))
		}
	}
}

// A cable is the source's end of a connection in memory. Once cut it drops all
// that is written, which to the reader is the same as a frozen source.
type cable struct {
	net.Conn
	cutAt time.Time
}

func (c cable) Write(p []byte) (int, error) {
	if time.Now().After(c.cutAt) {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func sessionOver(conn net.Conn) *session {
	s := &socket{Conn: conn}
	return &session{socket: s, r: bufio.NewReader(s), w: bufio.NewWriter(s)}
}

// transfer runs a snapshot in a synctest bubble, and returns the reader's outcome.
func transfer(t *testing.T, cutAfter time.Duration, serve func(io.Writer) error, read func(io.Reader) error) (took time.Duration, err error) {
	near, far := net.Pipe()
	source := &Mesh{life: t.Context(), serving: make(chan struct{}, 1), config: Config{
		Logger: slog.New(slog.DiscardHandler),
		Serve:  func(_ cluster.Member, w io.Writer) error { return serve(w) },
	}}
	began := time.Now()
	var serving sync.WaitGroup
	serving.Go(func() { source.serve(sessionOver(cable{far, began.Add(cutAfter)})) })
	defer serving.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	stream := newDownload(ctx, sessionOver(near), cancel)
	defer stream.Close()
	err = read(stream)
	return time.Since(began), err
}

func after(wait time.Duration) func(io.Writer) error {
	return func(w io.Writer) error {
		time.Sleep(wait)
		_, err := w.Write(snapshot)
		return err
	}
}

func readWhole(r io.Reader) error {
	got, err := io.ReadAll(r)
	if err == nil && !bytes.Equal(got, snapshot) {
		return errors.New("a wrong snapshot passed for whole")
	}
	return err
}

func TestSlowSourcesAreToldFromDeadOnes(t *testing.T) {
	const never = 24 * time.Hour
	for name, test := range map[string]struct {
		spool, cutAfter, within time.Duration
		want                    error
	}{
		"slow to spool": {time.Minute, never, time.Minute, nil},
		"cut off":       {time.Minute, 20 * time.Second, 30 * time.Second, os.ErrDeadlineExceeded},
		"hung disk":     {time.Hour, never, maxPreparation + 10*time.Second, os.ErrDeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			if took, err := transfer(t, test.cutAfter, after(test.spool), readWhole); !errors.Is(err, test.want) || took > test.within {
				t.Errorf("%s: %v after %v; want %v within %v", name, err, took, test.want, test.within)
			}
		})
	}
}

func TestABrokenOffSnapshotNeverPassesForWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(w io.Writer) error { return errors.Join(after(0)(w), errors.New("disk on fire")) }
		if _, err := transfer(t, time.Hour, failing, readWhole); err == nil || !strings.Contains(err.Error(), "disk on fire") {
			t.Errorf("a failed source gave %v", err)
		}
		stalling := func(r io.Reader) error {
			time.Sleep(2 * maxReaderStall)
			return readWhole(r)
		}
		if _, err := transfer(t, time.Hour, after(0), stalling); err == nil {
			t.Error("the source waited for a stalled reader")
		}
	})
}
