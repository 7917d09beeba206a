// Package limittest sends real nodes legal requests at every limit and with every flag, through
// both APIs, and checks that the cluster goes on serving, promptly and with equal digests. It
// covers the code that the simulator does not run. More seeds go further:
//
//	go test ./internal/tests/limittest -run Legal -timeout 0 -first 2 -seeds 100
//
// A seed fixes the lock strategy and the requests, and not how they interleave.
package limittest
