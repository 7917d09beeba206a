package trace

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/latchkey-kv/latchkey/internal/cluster"
)

const (
	// MaxDuration bounds a recording of real nodes.
	MaxDuration = 10 * time.Second
	// maxRecords bounds what one node adds to a recording.
	maxRecords = 20_000
	// maxPartBytes is more than maxRecords of the largest transactions take.
	maxPartBytes = 128 << 20
)

// A Part is what one node recorded.
type Part struct {
	Node    cluster.NodeID
	Records []record
	// Truncated is set if there were too many events to keep.
	Truncated bool
	// Began is about when its time began, on the scale of the whole trace.
	Began time.Duration `json:"-"`
}

// Write sends the part to ReadPart.
func (p Part) Write(w io.Writer) error { return json.NewEncoder(w).Encode(p) }

// ReadPart reads the part that another node wrote.
func ReadPart(r io.Reader) (Part, error) {
	var p Part
	if err := json.NewDecoder(io.LimitReader(r, maxPartBytes)).Decode(&p); err != nil {
		return Part{}, err
	}
	for i, r := range p.Records {
		if i >= maxRecords || r.Kind >= kindCount || r.Action >= actionCount {
			return Part{}, fmt.Errorf("event %d of node %d is out of range", i, p.Node)
		}
	}
	return p, nil
}

// A Recorder fills a Part.
type Recorder struct {
	part Part
	now  func() time.Duration
	// keepsLast makes room for new events, which are otherwise turned away.
	keepsLast bool
}

// NewRecorder returns one that keeps the first events, timed by now.
func NewRecorder(node cluster.NodeID, now func() time.Duration) *Recorder {
	return &Recorder{part: Part{Node: node}, now: now}
}

// NewTailRecorder returns one that keeps the last events.
func NewTailRecorder(node cluster.NodeID, now func() time.Duration) *Recorder {
	return &Recorder{part: Part{Node: node}, now: now, keepsLast: true}
}

// Part returns what has been recorded. Call it once no Tap feeds r.
func (r *Recorder) Part() Part { return r.part }

func (r *Recorder) add(e record) {
	if p := &r.part; len(p.Records) == maxRecords {
		p.Truncated = true
		if !r.keepsLast {
			return
		}
		p.Records = p.Records[1:]
	}
	e.At = r.now()
	r.part.Records = append(r.part.Records, e)
}

func (r *Recorder) spent() bool { return r.part.Truncated && !r.keepsLast }
