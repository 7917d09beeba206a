package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
)

func frame(line, body string, idempotencyKey ...string) string {
	return strings.Join(append([]string{line, fmt.Sprint(len(body))}, idempotencyKey...), " ") + "\n" + body + "\n"
}

// readResult returns the next result of a batch as the answer that it stands for.
func readResult(t *testing.T, r *bufio.Reader) (index int, a answer) {
	t.Helper()
	var size int
	var revision, tag string
	if _, err := fmt.Fscanf(r, "%d %d %d %s %s\n", &index, &a.status, &size, &revision, &tag); err != nil {
		t.Fatal(err)
	}
	body := make([]byte, size+1)
	if _, err := io.ReadFull(r, body); err != nil || body[size] != '\n' {
		t.Fatalf("result %d has the body %.100q: %v", index, body, err)
	}
	a.t, a.line, a.body = t, fmt.Sprint("operation ", index), string(body[:size])
	a.header = http.Header{"Latchkey-Revision": {revision}, "Etag": {tag}}
	return index, a
}

// batch returns the results in the order of the frames.
func (a api) batch(frames ...string) []answer {
	a.t.Helper()
	r := bufio.NewReader(strings.NewReader(a.do("POST /v1/batch", frames...).is(200).body))
	results := make([]answer, len(frames))
	for range frames {
		i, result := readResult(a.t, r)
		equal(a.t, "an earlier result with this index", results[i].status, 0)
		results[i] = result
	}
	if _, err := r.Peek(1); err == nil {
		a.t.Fatal("the batch has more results than operations")
	}
	return results
}

func TestEachOperationOfABatchHasItsOwnResult(t *testing.T) {
	a := oneNode(t)
	old := a.do("PUT /v1/kv/a%20b", "x\ny").revision()
	a.do("PUT /v1/kv/p/1")
	r := a.batch(
		frame("GET /v1/kv/a%20b", ""),
		frame("GET /v1/kv/none?consistency=quorum", ""),
		frame("PUT /v1/kv/new", "\n\xff\n"),
		frame("PUT /v1/kv/a%20b?if_revision=0", ""),
		frame("POST /v1/kv/n?add=1", "", "one key"),
		frame("POST /v1/kv/n?add=1", "", "one key"),
		frame("DELETE /v1/kv?prefix=p/", ""),
		frame("POST /v1/txn", `{"then":[{"op":"get","key":"none"}]}`),
		frame("POST /v1/locks/l", ""),
		frame("PUT /v1/kv/big", strings.Repeat("v", largestValue+1)),
	)
	equal(t, "a read's tag", r[0].holds("x\ny").header.Get("ETag"), old)
	r[1].is(404, "not_found")
	equal(t, "a write's revision", r[2].is(201).header.Get("Latchkey-Revision"), r[2].revision())
	equal(t, "a refusal's tag", r[3].is(412).header.Get("ETag"), old)
	r[5].holds(r[4].is(200, `"value":"1"`).body)
	r[6].is(200, `"deleted":1`)
	r[7].is(200, `"revision":0`)
	r[9].is(413)
	a.do("GET /v1/kv/new").holds("\n\xff\n")
	a.with("Idempotency-Key", "one key").do("POST /v1/kv/n?add=1").holds(r[4].body)
	for _, method := range []string{"PUT", "DELETE"} {
		a.batch(frame(method+" /v1/locks/l?token="+r[8].is(200).field("token"), ""))[0].is(200)
	}

	for _, line := range []string{
		"POST /v1/locks/l?wait=1s", "GET /v1/kv", "HEAD /v1/kv/a", "GET /v1/locks/l", "GET /v1/watch?key=a",
		"POST /v1/batch", "POST /v1/txn/x", "GET /v1/kv/%zz", "PUT /v1/kv/a?typo=1",
	} {
		r := a.batch(frame(line, ""), frame("GET /v1/kv/n", ""))
		r[0].is(400)
		r[1].holds("1")
	}
	a.batch()
}

func TestAMalformedBatchRunsNothing(t *testing.T) {
	a := oneNode(t)
	put := frame("PUT /v1/kv/a", "1")
	for _, bad := range []string{"\n", "GET /v1/kv/a\n\n", "GET /v1/kv/a 0\n", "GET /v1/kv/a 0\r\n\r\n", "GET /v1/kv/a 0 \n\n", "PUT /v1/kv/a -1\n\n", "PUT /v1/kv/a 1\n22\n", "PUT /v1/kv/a 9\n1\n"} {
		a.do("POST /v1/batch", put, bad).is(400, "operation 1")
	}
	a.do("POST /v1/batch", strings.Repeat(put, 1025)).is(413)
	a.do("POST /v1/batch", strings.Repeat(frame("PUT /v1/kv/a", strings.Repeat("v", mebibyte)), 4)).is(413)
	a.with("Idempotency-Key", "k").do("POST /v1/batch", put).is(400)
	a.do("GET /v1/kv/a").is(404)
	a.batch(slices.Repeat([]string{frame("POST /v1/kv/n?add=1", "")}, 1024)...)
	a.do("GET /v1/kv/n").holds("1024")
}

func TestAWaitingOperationDoesNotHoldUpItsNeighbours(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	c.Stop(1)
	a := connect(t, c.URL(0))
	response, err := a.open(t.Context(), "POST /v1/batch", strings.NewReader(frame("PUT /v1/kv/a", "")+frame("GET /v1/kv/a?consistency=stale", "")))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	results := bufio.NewReader(response.Body)
	_, read := readResult(t, results)
	read.is(404)
	c.Restart(1) // Only this lets the write succeed.
	_, write := readResult(t, results)
	write.is(201)
}

func TestAGrantThatABatchCannotDeliverIsReleased(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	c.Stop(1)
	a := connect(t, c.URL(0))
	const acquire = "POST /v1/locks/l?ttl=1h"
	response, err := a.open(t.Context(), "POST /v1/batch", strings.NewReader(frame(acquire, "", "key")+frame("GET /v1/kv/a?consistency=stale", "")))
	must(t, err)
	response.Body.Close() // The read has been answered, so the acquire is under way.
	c.Restart(1)
	eventually(t, "the batch is over", func() bool { return a.inUse("batches") == 0 })
	eventually(t, "the lock is free", func() bool { return a.do("GET /v1/locks/l").status == 404 })
	a.with("Idempotency-Key", "key").do(acquire).is(409, "lock_lost") // So it had been granted.
}

func TestAnUnreadBatchKeepsNoRequestOut(t *testing.T) {
	a := limitedNode(t, "requests", 1)
	a.do("PUT /v1/kv/big", strings.Repeat("v", mebibyte))
	response, err := a.open(t.Context(), "POST /v1/batch", strings.NewReader(strings.Repeat(frame("GET /v1/kv/big", ""), 1024)))
	must(t, err)
	defer response.Body.Close()
	a.do("PUT /v1/kv/a").is(201)
	equal(t, "batches in flight", a.inUse("batches"), 1)
}

func TestABatchReadsAValueOnlyWhenItCanBeSent(t *testing.T) {
	a := oneNode(t)
	for _, fetch := range []string{frame("GET /v1/kv/big", ""), frame("POST /v1/txn", `{"then":[{"op":"get","key":"big"}]}`)} {
		a.do("PUT /v1/kv/big", strings.Repeat("v", mebibyte))
		response, err := a.open(t.Context(), "POST /v1/batch", strings.NewReader(strings.Repeat(fetch, 1024)))
		if err != nil {
			t.Fatal(err)
		}
		a.do("PUT /v1/kv/big", "small")
		results, seen, large := bufio.NewReader(response.Body), map[int]bool{}, 0
		for range 1024 {
			i, r := readResult(t, results)
			seen[i] = true
			if len(r.body) >= mebibyte {
				large++
			}
		}
		response.Body.Close()
		if len(seen) != 1024 || large > 64 {
			t.Fatalf("of %d results, %d were made before the client read any", len(seen), large)
		}
	}
}
