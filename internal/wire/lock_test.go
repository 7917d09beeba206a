package wire

import (
	"math"
	"reflect"
	"testing"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/lockmgr"
)

func decodeLockMessage(data []byte) (lockmgr.Message, error) {
	// Decoding must overwrite whatever a reused message held.
	m := lockmgr.Message{Time: 1, Number: 1, At: 1, Token: new(lockmgr.Token)}
	c := codec.Decoder(data)
	codeLock(&c, &m)
	return m, c.End()
}

func TestLockMessagesRoundTrip(t *testing.T) {
	for _, test := range []struct {
		bytes int
		m     lockmgr.Message
	}{
		{2, lockmgr.Message{Kind: lockmgr.KindWant}},
		{2, lockmgr.Message{Kind: lockmgr.KindGrant, Stripe: 5}},
		{3, lockmgr.Message{Kind: lockmgr.KindRelease, Stripe: lockmgr.Stripes - 1}},
		{6, lockmgr.Message{Kind: lockmgr.KindReply, Stripe: 300, Time: 1_000_000}},
		{4, lockmgr.Message{Kind: lockmgr.KindRequest, Stripe: 300, Number: 9}},
		{11, lockmgr.Message{Kind: lockmgr.KindRequest, At: math.MaxInt64}},
		{12, lockmgr.Message{Kind: lockmgr.KindRequest, At: -1}},
		{9, lockmgr.Message{Kind: lockmgr.KindToken, Token: &lockmgr.Token{Served: []uint64{3, 0, 7}, Queue: []lockmgr.Rank{2, 0}}}},
		{4, lockmgr.Message{Kind: lockmgr.KindConvoy, Convoy: &lockmgr.Convoy{}}},
		{7, lockmgr.Message{Kind: lockmgr.KindConvoy, Convoy: &lockmgr.Convoy{Home: 2, Missing: []lockmgr.Stripe{1, 4095}}}},
	} {
		c := codec.Encoder(nil)
		codeLock(&c, &test.m)
		data := c.Buffer()
		if len(data) != test.bytes {
			t.Errorf("%+v takes %d bytes, want %d", test.m, len(data), test.bytes)
		}
		if got, err := decodeLockMessage(data); err != nil || !reflect.DeepEqual(got, test.m) {
			t.Errorf("%+v came back as %+v, %v", test.m, got, err)
		}
		for n := range data {
			if _, err := decodeLockMessage(data[:n]); err == nil {
				t.Errorf("%+v decodes from its first %d bytes", test.m, n)
			}
		}
	}
}

func TestMalformedLockMessagesAreRefused(t *testing.T) {
	const request, token, convoy = byte(lockmgr.KindRequest), byte(lockmgr.KindToken), byte(lockmgr.KindConvoy)
	for name, data := range map[string][]byte{
		"kind zero":             {0, 0},
		"kind too high":         {byte(lockmgr.KindWant) + 1, 0},
		"unknown flag":          {0x80 | request, 1, 0},
		"stripe 4096":           {request, 0x80, 0x20},
		"missing stripe 4096":   {convoy, 0, 0, 1, 0x80, 0x20},
		"home beyond any group": {convoy, 0, lockmgr.MaxSize, 0},
		"stranger in the queue": {token, 0, 2, 0, 0, 1, 2},
	} {
		if m, err := decodeLockMessage(data); err == nil {
			t.Errorf("%s: decoded as %+v", name, m)
		}
	}
}
