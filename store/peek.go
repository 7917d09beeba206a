package store

import (
	"bytes"
	"errors"
	"io"

	"github.com/latchkey-kv/latchkey/internal/datadir"
	"github.com/latchkey-kv/latchkey/internal/kv"
)

// Peek returns the revision that src is at, and a Source that still holds all of src.
func (src Source) Peek() (kv.Revision, Source, error) {
	var head bytes.Buffer
	header, err := src.readHeader(io.TeeReader(src, &head))
	return header.Revision, Source{src.Name, io.MultiReader(&head, src)}, err
}

func (src Source) readHeader(in io.Reader) (header snapshotHeader, err error) {
	head := make([]byte, len(snapshotFormat.Encode(header)))
	if _, err := io.ReadFull(in, head); err != nil {
		return header, src.broken(err)
	}
	err = snapshotFormat.Decode(src.Name, head, &header)
	if errors.Is(err, datadir.ErrDamaged) {
		err = src.damaged("it does not begin as a Latchkey backup does")
	}
	return header, err
}
