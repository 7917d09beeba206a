package archive

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/latchkey-kv/latchkey/internal/base/codec"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/internal/node/datadir"
	"github.com/latchkey-kv/latchkey/store"
)

// An object is a header and then a backup, or updates. That is compressed with zstd, which adds a
// checksum, and then encrypted with age.
var objectFormat = datadir.Format{Magic: "latchkey archive\n", Version: 1}

// A header keeps an object from passing for another.
type header struct {
	Cluster cluster.ID
	Last    kv.Revision
}

// codeApplied lays out an item of a batch. The digest proves that a replay has come out the same.
func codeApplied(c *codec.Coder, a *store.Applied) {
	kv.CodeUpdate(c, &a.Update)
	codec.Uint(c, &a.Digest)
}

var compressors = sync.Pool{New: func() any {
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // The options are valid.
	return z
}}

// seal writes an object, whose content comes from fill. Without recipients it is not encrypted.
func seal(w io.Writer, recipients []age.Recipient, h header, fill func(io.Writer) error) error {
	finish := func() error { return nil }
	if len(recipients) > 0 {
		cipher, err := age.Encrypt(w, recipients...)
		if err != nil {
			return err
		}
		w, finish = cipher, cipher.Close
	}
	z := compressors.Get().(*zstd.Encoder)
	defer compressors.Put(z)
	z.Reset(w)
	if _, err := z.Write(objectFormat.Encode(h)); err != nil {
		return err
	}
	if err := fill(z); err != nil {
		return err
	}
	return errors.Join(z.Close(), finish())
}

// unseal returns an object's content, which is valid until the next call. It is to be trusted
// only once it has been read to its end.
func (r *Reader) unseal(o object, from io.Reader) (_ io.Reader, err error) {
	path := r.shelf.Path(o.name)
	if strings.HasSuffix(o.name, encrypted) {
		if len(r.identities) == 0 {
			return nil, fmt.Errorf("%s is %w; name the file that holds a recipient's private key with --identity", path, errLocked)
		}
		from, err = age.Decrypt(from, r.identities...)
		if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
			return nil, fmt.Errorf("%s is %w to none of the keys in --identity; give the key of one of backup.recipients as they were then", path, errLocked)
		}
	}
	want := header{r.shelf.cluster, o.last}
	head, got := make([]byte, len(objectFormat.Encode(want))), header{}
	if err == nil {
		err = r.decompressor.Reset(from)
	}
	if err == nil {
		_, err = io.ReadFull(r.decompressor, head)
	}
	if err != nil {
		return nil, r.damaged(o, err)
	}
	if err := objectFormat.Decode(path, head, &got); errors.Is(err, datadir.ErrNewer) {
		return nil, err
	} else if got != want {
		return nil, r.damaged(o, errors.New("it does not hold what its name says"))
	}
	return r.decompressor, nil
}

var errLocked = errors.New("encrypted")

func (r *Reader) damaged(o object, cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("it is cut short")
	}
	return fmt.Errorf("%s is damaged: %w; move it away, and 'latchkey backups' lists what can be restored without it", r.shelf.Path(o.name), cause)
}
