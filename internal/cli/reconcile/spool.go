package reconcile

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/latchkey-kv/latchkey/internal/cli/dump"
)

const spoolBufferBytes = 64 << 10

// A spool is a list of entries in a temporary file. The file has no name, so it goes
// with the process, however that ends.
type spool struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
	length  int
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "latchkey-*")
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, spoolError(errors.Join(err, file.Close()))
	}
	buffer := bufio.NewWriterSize(file, spoolBufferBytes)
	return &spool{file: file, buffer: buffer, encoder: gob.NewEncoder(buffer)}, nil
}

func spoolError(err error) error {
	return fmt.Errorf("the temporary copy: %w; set TMPDIR to a directory with room for the data", err)
}

func (s *spool) add(e dump.Entry) error {
	s.length++
	if err := s.encoder.Encode(&e); err != nil {
		return spoolError(err)
	}
	return nil
}

// each visits the entries with their places, until visit fails.
func (s *spool) each(visit func(place int, e dump.Entry) error) error {
	if err := s.buffer.Flush(); err != nil {
		return spoolError(err)
	}
	decoder := gob.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(s.file, 0, 1<<62), spoolBufferBytes))
	for place := range s.length {
		var e dump.Entry
		if err := decoder.Decode(&e); err != nil {
			return spoolError(err)
		}
		if err := visit(place, e); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() { _ = s.file.Close() } // Nothing in it is needed any more.
