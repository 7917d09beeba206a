package archive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

func second(r kv.Revision) time.Time { return time.Unix(int64(r), 0) }

// objects reads "F10" as a full backup, "F4-10" as one that follows a gap, and "4-10" as a batch. A
// revision's time is so many seconds.
func objects(text string) (c Catalog) {
	for word := range strings.FieldsSeq(text) {
		o, list := object{kind: batch, name: word}, &c.batches
		if strings.HasPrefix(word, "F") {
			o.kind, list = full, &c.fulls
		}
		if n, _ := fmt.Sscanf(strings.TrimPrefix(word, "F"), "%d-%d", &o.after, &o.last); n == 1 {
			o.last = o.after
		}
		o.time = second(o.last)
		*list = append(*list, o)
		slices.SortStableFunc(*list, func(a, b object) int { return cmp.Compare(a.last, b.last) })
	}
	return c
}

func TestWhatCanBeRestoredAndWhatIsMissing(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "[] []",
		"F0-3 3-5 5-9":                 "[3-9] []",
		"F3 3-5 4-7 3-6 7-9 F7":        "[3-9] []",
		"F3 3-5 F5-8 8-9":              "[3-5 8-9] []",
		"F3 3-5 F8 8-9":                "[3-5 8-9] [{5 8}]",
		"F3 3-5 6-7 8-9":               "[3-5] [{5 6} {7 8}]",
		"F3 3-5 6-7 F7 7-9":            "[3-5 7-9] [{5 6}]",
		"3-5 5-9":                      "[] [{3 3}]",
		"3-5 5-9 F7":                   "[7-9] [{3 3}]",
		"F3 3-5 F5-8 8-9 5-7 7-8 9-12": "[3-12] []",
	} {
		c, stretches := objects(text), []string{}
		for _, s := range c.Stretches() {
			stretches = append(stretches, fmt.Sprint(s.From.Revision, "-", s.To.Revision))
		}
		if got := fmt.Sprint(stretches, c.losses()); got != want {
			t.Errorf("%q has %s, want %s", text, got, want)
		}
	}
}

func TestARestoreNeverCrossesAHole(t *testing.T) {
	c := objects("F3 3-5 5-9 F7 9-11 F11-15 15-16 18-20")
	for to, want := range map[kv.Revision]string{
		2: "", 3: "F3", 4: "F3 3-5", 6: "F3 3-5 5-9", 7: "F7", 11: "F7 5-9 9-11", 12: "", 16: "F11-15 15-16", 17: "", 20: "", 21: "",
	} {
		way, err := c.routeTo(to)
		var names []string
		for _, o := range way {
			names = append(names, o.name)
		}
		_, _, timeErr := c.around(second(to))
		if got := strings.Join(names, " "); got != want || (err == nil) != (want != "") || (timeErr == nil) != (want != "") {
			t.Errorf("the way to %d is %q (%v, %v), want %q", to, got, err, timeErr, want)
		}
	}
}

func TestOnlyWhatNoRestoreNeedsExpires(t *testing.T) {
	fulls := objects("F3 F3 F7 F12").fulls
	for cutoff, want := range map[kv.Revision]kv.Revision{2: 0, 3: 0, 6: 0, 7: 7, 11: 7, 12: 12, 1000: 12} {
		if got := expiredBelow(fulls, second(cutoff)); got != want {
			t.Errorf("with the cutoff at %d, all below %d expires, want %d", cutoff, got, want)
		}
	}
}

func TestWhenAFullBackupIsDue(t *testing.T) {
	const keep = time.Minute
	level := objects("F3 3-5 F7 5-9 10-11").tip()
	heavy := level.with(object{kind: batch, after: 9, last: 10, bytes: leastWeight})
	large := heavy
	large.base.bytes = 2 * leastWeight
	many := level
	for r := range kv.Revision(leastWeight / objectWeight) {
		many = many.with(object{kind: batch, after: 9 + r, last: 10 + r})
	}
	for name, wrong := range map[string]bool{
		"an empty archive":            !tip{}.wantsFull(0, keep),
		"one that is level":           level.wantsFull(9, keep) || level.end.Revision != 9,
		"a history that has run out":  !level.wantsFull(10, keep),
		"heavy batches":               !heavy.wantsFull(0, keep),
		"those behind a large backup": large.wantsFull(0, keep),
		"many small ones":             !many.wantsFull(0, keep),
		"an update long after":        !objects("F3 3-40").tip().wantsFull(0, keep),
		"one that has just been sent": heavy.with(object{kind: full, last: 10}).wantsFull(0, keep),
		"one ahead of its batches":    level.admits(10, 9) || !level.admits(9, 9) || !level.admits(20, 10),
	} {
		if wrong {
			t.Errorf("the decision is wrong for %s", name)
		}
	}
}
