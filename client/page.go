package client

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
)

// A node puts up to pageItems in a page, each of about leastItemBytes or more.
const pageItems, leastItemBytes = 1000, 56

// A page is one answer to a list.
type page struct {
	revision Revision
	// items has its keys and folders, in one order.
	items []Item
	more  bool
}

// readPage stands in for json.Unmarshal, which takes five times as long as a node takes to
// send the page. It ignores the fields that it does not know.
func readPage(text []byte) (p page, _ error) {
	s := scanner{rest: text}
	var folders []string
	var binaryFolders [][]byte
	s.object(func(field []byte) {
		switch string(field) {
		case "revision":
			p.revision = Revision(s.number())
		case "items":
			p.items = make([]Item, 0, min(len(s.rest)/leastItemBytes, pageItems))
			s.sequence('[', ']', func() { p.items = append(p.items, s.item()) })
		case "folders":
			s.value(&folders)
		case "folders_base64":
			s.value(&binaryFolders)
		case "more":
			s.value(&p.more)
		default:
			s.value(new(json.RawMessage))
		}
	})
	for _, name := range binaryFolders {
		folders = append(folders, string(name))
	}
	for _, name := range folders {
		p.items = append(p.items, Item{Key: name, Folder: true})
	}
	if len(folders) > 0 {
		slices.SortFunc(p.items, func(a, b Item) int { return cmp.Compare(a.Key, b.Key) })
	}
	for i := range p.items {
		p.items[i].AsOf = p.revision
	}
	return p, s.err
}

func (s *scanner) item() (item Item) {
	s.object(func(field []byte) {
		switch string(field) {
		case "key":
			item.Key = string(s.text())
		case "key_base64":
			item.Key = string(s.binary())
		case "value":
			item.Value = bytes.Clone(s.text())
		case "value_base64":
			item.Value = s.binary()
		case "size":
			item.Size = int(s.number())
		case "revision":
			item.Revision = Revision(s.number())
		case "created":
			item.Created = Revision(s.number())
		case "version":
			item.Version = s.number()
		case "ttl":
			item.TTL = s.seconds().Duration()
		case "ttl_left":
			item.TTLLeft = s.seconds().Duration()
		case "lock":
			item.Lock = string(s.text())
		case "lease":
			item.Lease = string(s.text())
		default:
			s.value(new(json.RawMessage))
		}
	})
	item.Size = max(item.Size, len(item.Value))
	return item
}

// A scanner reads JSON from the front. After its first error it finds nothing more.
type scanner struct {
	rest []byte
	err  error
}

var errMalformed = errors.New("its JSON is malformed")

func (s *scanner) check(err error) {
	if err != nil {
		s.rest, s.err = nil, cmp.Or(s.err, err)
	}
}

func (s *scanner) skipSpace() {
	for len(s.rest) > 0 && s.rest[0] <= ' ' {
		s.rest = s.rest[1:]
	}
}

// take reads a mark, if that comes next.
func (s *scanner) take(mark byte) bool {
	s.skipSpace()
	if len(s.rest) == 0 || s.rest[0] != mark {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(mark byte) {
	if !s.take(mark) {
		s.check(errMalformed)
	}
}

// sequence has read consume each element between two brackets.
func (s *scanner) sequence(opening, closing byte, read func()) {
	s.expect(opening)
	if s.take(closing) {
		return
	}
	for read(); s.take(','); {
		read()
	}
	s.expect(closing)
}

// object has read consume the value of each field.
func (s *scanner) object(read func(field []byte)) {
	s.sequence('{', '}', func() {
		field := s.text()
		s.expect(':')
		read(field)
	})
}

// value reads anything, but slowly.
func (s *scanner) value(into any) {
	decoder := json.NewDecoder(bytes.NewReader(s.rest))
	err := decoder.Decode(into)
	s.rest = s.rest[decoder.InputOffset():]
	s.check(err)
}

// text reads a string, which may share the scanner's memory.
func (s *scanner) text() []byte {
	s.skipSpace()
	quoted := s.rest
	s.expect('"')
	text, rest, closed := bytes.Cut(s.rest, []byte{'"'})
	if closed && bytes.IndexByte(text, '\\') < 0 {
		s.rest = rest
		return text
	}
	// Values that are JSON or have lines are common, so their escapes are undone here.
	text = make([]byte, 0, len(text))
	for i := 0; i+1 < len(s.rest); i++ {
		c := s.rest[i]
		if c == '"' {
			s.rest = s.rest[i+1:]
			return text
		}
		if c == '\\' {
			i++
			if c = s.rest[i]; c == 'n' {
				c = '\n'
			} else if c != '"' && c != '\\' {
				break
			}
		}
		text = append(text, c)
	}
	var unquoted string
	s.rest = quoted
	s.value(&unquoted)
	return []byte(unquoted)
}

func (s *scanner) binary() []byte {
	decoded, err := base64.StdEncoding.AppendDecode([]byte{}, s.text())
	s.check(err)
	return decoded
}

// literal reads up to the end of a field.
func (s *scanner) literal() []byte {
	end := max(0, slices.IndexFunc(s.rest, func(c byte) bool { return c == ',' || c == '}' }))
	text := bytes.TrimSpace(s.rest[:end])
	s.rest = s.rest[end:]
	return text
}

func (s *scanner) number() uint64 {
	n, err := strconv.ParseUint(string(s.literal()), 10, 64)
	s.check(err)
	return n
}

func (s *scanner) seconds() Seconds {
	n, err := strconv.ParseFloat(string(s.literal()), 64)
	s.check(err)
	return Seconds(n)
}
