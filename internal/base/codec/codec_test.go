package codec

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

type sample struct {
	small  uint8
	large  uint64
	signed time.Duration
	flag   bool
	bytes  []byte
	text   string
	fixed  [2]byte
	list   []uint16
	next   *sample
}

func (s *sample) code(c *Coder) {
	Uint(c, &s.small)
	Uint(c, &s.large)
	Int(c, &s.signed)
	Bool(c, &s.flag)
	Bytes(c, &s.bytes)
	String(c, &s.text)
	Fixed(c, s.fixed[:])
	Uints(c, &s.list)
	if Optional(c, &s.next) {
		s.next.code(c)
	}
}

func encode(s sample) Coder {
	c := Encoder(nil)
	s.code(&c)
	return c
}

func decode(c Coder) (s sample, claimed int, err error) {
	s.code(&c)
	return s, c.Claimed(), c.End()
}

func TestRoundTrip(t *testing.T) {
	want := sample{255, math.MaxUint64, math.MinInt64, true, []byte{0}, "é\xff", [2]byte{1, 2}, []uint16{0, 65535}, &sample{bytes: []byte{}}}
	c := encode(want)
	data := c.Buffer()
	if got, claimed, err := decode(Decoder(data)); err != nil || !reflect.DeepEqual(got, want) || claimed != c.Claimed() {
		t.Errorf("got %+v, claiming %d, %v; want %+v, claiming %d", got, claimed, err, want, c.Claimed())
	}
	malformed := [][]byte{append(data[:len(data):len(data)], 0), append([]byte{0x80, 2}, data[2:]...)} // Left over; 256 in a byte.
	for n := range data {
		malformed = append(malformed, data[:n])
	}
	for _, data := range malformed {
		if _, _, err := decode(Decoder(data)); err == nil {
			t.Errorf("%x decodes", data)
		}
	}
}

func TestOnlyATrustingDecoderExceedsTheBudget(t *testing.T) {
	c := encode(sample{text: strings.Repeat("x", MaxClaimBytes-100), next: &sample{list: make([]uint16, 51)}})
	if _, _, err := decode(Decoder(c.Buffer())); err == nil {
		t.Error("a decoder exceeded its budget")
	}
	if _, _, err := decode(TrustingDecoder(c.Buffer())); err != nil {
		t.Error(err)
	}
}
