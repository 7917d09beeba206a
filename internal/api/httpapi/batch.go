package httpapi

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/service"
)

// The limits of a batch.
const (
	MaxBatchOperations = 1024
	MaxBatchBytes      = 4 << 20
)

// A Frame is one request of a batch:
//
//	METHOD SP path?query SP body-length [SP idempotency-key] LF body LF
type Frame struct {
	method, target, idempotencyKey string
	body                           []byte
}

// SplitBatch appends the frames of a batch to dst. They alias the batch.
func SplitBatch(dst []Frame, batch []byte) ([]Frame, *service.Problem) {
	for i := 0; len(batch) > 0; i++ {
		if i == MaxBatchOperations {
			return dst, service.TooLarge.Because("the batch has more than %d operations; split it up", MaxBatchOperations)
		}
		head, rest, _ := bytes.Cut(batch, []byte{'\n'})
		method, line, _ := strings.Cut(string(head), " ")
		target, line, _ := strings.Cut(line, " ")
		length, key, keyed := strings.Cut(line, " ")
		n, err := strconv.ParseUint(length, 10, 31)
		if err != nil || method == "" || target == "" || keyed && key == "" {
			return dst, service.BadRequest.Because("operation %d begins with %.64q; write METHOD PATH BODY-LENGTH [IDEMPOTENCY-KEY] and a bare line feed", i, head)
		}
		if int(n) >= len(rest) || rest[n] != '\n' {
			return dst, service.BadRequest.Because("the body of operation %d is not %d bytes and a line feed; correct its length", i, n)
		}
		dst, batch = append(dst, Frame{method, target, key, rest[:n:n]}), rest[n+1:]
	}
	return dst, nil
}

// Parse sets op, which is zero, to what f asks for.
func (f *Frame) Parse(op *service.Operation) *service.Problem {
	escaped, rawQuery, _ := strings.Cut(f.target, "?")
	path, err := url.PathUnescape(escaped)
	if err != nil {
		return service.BadRequest.Because("the path has an %v; write a percent sign as %%25", err)
	}
	for _, route := range Routes {
		name, found := strings.CutPrefix(path, route.Path)
		if !found || route.Method != f.method || name != "" && !route.Named() || !route.Kind.Writes() && route.Kind != Get {
			continue
		}
		r := Request{Kind: route.Kind, Name: name, RawQuery: rawQuery, IdempotencyKey: f.idempotencyKey, Body: f.body}
		return r.Parse(op)
	}
	return service.BadRequest.Because("%.16q %.64q cannot be part of a batch; send it as a request of its own", f.method, path)
}

// AppendResultHead appends the line that comes before a result's body:
//
//	index SP status SP body-length SP revision SP etag-revision LF
func AppendResultHead(dst []byte, index int, r *Result) []byte {
	return buffer(dst).count("", index).count(" ", r.Status).count(" ", r.Len()).
		revision(" ", r.Revision).revision(" ", r.ETag).raw("\n")
}
