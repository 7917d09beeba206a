package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/archive"
	"github.com/latchkey-kv/latchkey/internal/archive/place"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
	"github.com/latchkey-kv/latchkey/internal/cluster"
	"github.com/latchkey-kv/latchkey/internal/kv"
	"github.com/latchkey-kv/latchkey/store"
)

// An archiveSource is the flags that name an archive, with their command.
type archiveSource struct {
	cmd                     *cobra.Command
	from, identity, cluster string
}

func (a *archiveSource) addFlags(cmd *cobra.Command) {
	a.cmd = cmd
	cmd.Flags().StringVar(&a.from, "from", "", "the `place` of an archive, as in backup.to")
	cmd.Flags().StringVar(&a.identity, "identity", "", "the `file` with the private key of one of backup.recipients")
	cmd.Flags().StringVar(&a.cluster, "cluster", "", "the `id` of the cluster, if the place has the archives of several")
}

// given reports whether an archive is named, and refuses those flags that mean nothing without one.
func (a *archiveSource) given(dependent ...string) (bool, error) {
	flags := a.cmd.Flags()
	for _, name := range append(dependent, "identity", "cluster") {
		if flags.Changed(name) && !flags.Changed("from") {
			return false, usageError("--%s is for an archive; name that with --from", name)
		}
	}
	return flags.Changed("from"), nil
}

// openAll returns the archive that --cluster names, or else all in the place.
func (a *archiveSource) openAll() (readers []*archive.Reader, _ error) {
	from, err := place.Open(a.from)
	if err != nil {
		return nil, usageError("--from: %w", err)
	}
	identities, err := a.identities()
	if err != nil {
		return nil, err
	}
	ids, err := archive.Clusters(a.cmd.Context(), from)
	if err != nil {
		return nil, err
	} else if len(ids) == 0 {
		return nil, fmt.Errorf("there is no archive in %s; give the place as backup.to has it", a.from)
	}
	if i := slices.IndexFunc(ids, func(id cluster.ID) bool { return strings.EqualFold(id.String(), a.cluster) }); i >= 0 {
		ids = ids[i : i+1]
	} else if a.cluster != "" {
		return nil, fmt.Errorf("%s has no archive of cluster %q; choose one of %v", a.from, a.cluster, ids)
	}
	for _, id := range ids {
		r, err := archive.Open(a.cmd.Context(), from, id, identities)
		if err != nil {
			return nil, err
		}
		readers = append(readers, r)
	}
	return readers, nil
}

func (a *archiveSource) identities() ([]age.Identity, error) {
	if a.identity == "" {
		return nil, nil
	}
	if strings.HasPrefix(a.identity, "AGE-SECRET-KEY-") {
		return nil, usageError("--identity takes the name of a file, and not the key itself")
	}
	text, err := os.ReadFile(a.identity)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(bytes.TrimPrefix(text, []byte("\ufeff"))), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	identities, err := age.ParseIdentities(strings.NewReader(strings.Join(lines, "\n")))
	if err != nil { // Its text may repeat a part of the key.
		return nil, usageError("%s is not a file of private keys in UTF-8; give one as age-keygen writes it, with a line that begins with AGE-SECRET-KEY-", a.identity)
	}
	return identities, nil
}

// open returns the one archive that is meant, and the revision in it that --to names, which by default is the latest.
func (a *archiveSource) open(to kv.Moment) (*archive.Reader, kv.Revision, error) {
	readers, err := a.openAll()
	if err != nil {
		return nil, 0, err
	}
	switch r := readers[0]; {
	case len(readers) > 1:
		return nil, 0, usageError("%s has the archives of several clusters; choose one with --cluster\n%s", a.from, strings.TrimSpace(listingsText(listingsOf(readers))))
	case !a.cmd.Flags().Changed("to"):
		return r, r.Latest(), nil
	case !to.Timed():
		return r, to.Revision, nil
	default:
		revision, err := r.RevisionAt(a.cmd.Context(), to.Time)
		if err == nil {
			fmt.Fprintf(a.cmd.ErrOrStderr(), "latchkey: %s is revision %d\n", to.Time.UTC().Format(archive.TimeLayout), revision)
		}
		return r, revision, err
	}
}

func (a *archiveSource) rebuild(r *archive.Reader, disk kv.Disk, to kv.Revision) (*store.Rebuild, archive.Point, error) {
	bar := newProgress(a.cmd, "reading the archive", 0, progressbar.OptionShowBytes(true))
	defer bar.Close()
	return r.Rebuild(a.cmd.Context(), disk, to, bar)
}

// target returns the keys of a span as they were.
func (a *archiveSource) target(span kv.Span, to kv.Moment) (target *reconcile.Target, _ error) {
	r, revision, err := a.open(to)
	if err != nil {
		return nil, err
	}
	disk, err := scratchDisk()
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	past, at, err := a.rebuild(r, disk, revision)
	if err != nil {
		return nil, err
	}
	defer past.Close()
	fmt.Fprintf(a.cmd.ErrOrStderr(), "latchkey: read cluster %v as of %v\n", r.Cluster(), at)
	_, damage := past.Store().Read(func(records kv.Content) {
		target, err = reconcile.ReadTarget(func(yield func(dump.Entry, error) bool) {
			for k, r := range records.Range(span) {
				if !yield(dump.Entry{Key: k.Name(), Value: r.Value, TTL: r.TTL, Tied: r.Owner().Exists()}, nil) {
					return
				}
			}
		})
	})
	if err == nil && damage != nil {
		target.Close()
	}
	return target, errors.Join(err, damage)
}

func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "latchkey-scratch-*")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory with room for the data", err)
	}
	return file, nil
}

// scratchDisk returns one in a nameless file, so that no decrypted data outlives the command.
func scratchDisk() (kv.Disk, error) {
	const roomBytes = 64 << 30
	file, err := scratchFile()
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return store.OpenBolt(file.Name(), "a temporary copy in "+os.TempDir(), roomBytes)
}
