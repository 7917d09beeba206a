package httpapi

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/internal/service/budget"
)

// TransferTimeout bounds the reading of a request, and the writing of an answer or of
// each piece of a stream.
const TransferTimeout = 30 * time.Second

// ReadBody reads a whole body. Its memory is borrowed as the bytes arrive, so that
// a client cannot hold much by only announcing it.
func ReadBody(r *http.Request, maxBytes int, memory *budget.Loan) ([]byte, *service.Problem) {
	if r.ContentLength > int64(maxBytes) {
		return nil, BodyTooLarge(maxBytes)
	}
	end := int(r.ContentLength)
	if end < 0 {
		end = maxBytes + 1
	}
	body := make([]byte, 0, min(end, budget.SmallBytes))
	for len(body) < end {
		if len(body) == cap(body) {
			room := min(4*len(body), end)
			if !memory.Hold(room) {
				return nil, service.NoRoom(memory)
			}
			body = append(make([]byte, 0, room), body...)
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, service.BadRequest.Because("the body broke off after %d bytes (%v); send all of it within %v", len(body), err, TransferTimeout)
		}
	}
	if len(body) > maxBytes {
		return nil, BodyTooLarge(maxBytes)
	}
	return body, nil
}
