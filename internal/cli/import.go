package cli

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/dump"
	"github.com/latchkey-kv/latchkey/internal/cli/reconcile"
)

// etcdHeadroom allows for the writes that etcd took after the dump was made.
const etcdHeadroom = 1_000_000_000

type importer struct {
	change
	file, dir, format, prefix string
	prune                     bool
	summary                   dump.Summary
}

func newImportCommand() *cobra.Command {
	var m importer
	cmd := newRemote(&cobra.Command{
		Use:   "import [FILE]",
		Short: "Put the keys of a dump, or the files of a directory",
		Long: `Put the keys of a dump, or the files of a directory. Without FILE or --dir it reads standard input.

The whole input is checked first, and only keys that differ are written. Changes that
fit one transaction are atomic. If they do not, it says so, and can be run again. Keys that
are or were tied to a lock or a lease are left alone.

With an unlimited token, the import of etcd's dump ends by moving the revision far past
the dump's and compacting etcd's API there, so that etcd's clients read afresh.`,
		Example: `  latchkey import --dir config --prefix config/ --prune
  etcdctl get --prefix '' -w json | latchkey import --format etcd
  consul kv export | latchkey import --format consul`,
		Args: cobra.MaximumNArgs(1),
	}, func(r *remote, c *client.Client, args []string) error {
		m.remote, m.file, m.format = r, append(args, standardStream)[0], strings.ToLower(m.format)
		if err := m.check(len(args) > 0); err != nil {
			return err
		}
		return m.importInto(c)
	})
	flags := cmd.Flags()
	flags.StringVar(&m.dir, "dir", "", "read this directory, in which each file's path is a key")
	flags.StringVar(&m.format, "format", "latchkey", "what made the dump: latchkey, etcd or consul")
	flags.StringVar(&m.prefix, "prefix", "", "put the keys under this prefix, unless those of a dump are there already")
	flags.BoolVar(&m.prune, "prune", false, "delete the keys under --prefix that the input lacks")
	m.addFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(dump.Formats, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (m *importer) check(hasFile bool) error {
	switch fromDir := m.Flags().Changed("dir"); {
	case !slices.Contains(dump.Formats, m.format):
		return usageError("--format is %.64q; give one of %s", m.format, strings.Join(dump.Formats, ", "))
	case m.prune && m.prefix == "":
		return usageError("--prune without a prefix would delete every other key; add --prefix")
	case fromDir && (hasFile || m.Flags().Changed("format")):
		return usageError("--dir takes the place of FILE and --format; give one input")
	case fromDir:
		return checkTree(m.dir, m.prefix)
	}
	return nil
}

// checkTree refuses a prefix that would run into the names of the files.
func checkTree(dir, prefix string) error {
	if dir == "" {
		return usageError("--dir is empty; name a directory")
	}
	if last, _ := utf8.DecodeLastRuneInString(prefix); unicode.IsLetter(last) || unicode.IsDigit(last) {
		return usageError("the prefix %.64q stands for the directory, so end it with a separator, as in %.65q", prefix, prefix+"/")
	}
	return nil
}

func (m *importer) importInto(c *client.Client) error {
	target, err := interruptibly(m.Context(), m.read)
	if err != nil {
		return err
	}
	defer target.Close()
	var prune *string
	if m.prune {
		prune = &m.prefix
	}
	if m.prune && target.Len() == 0 { // As when the command before it in a pipeline has failed.
		return errors.New("the input has no keys, so --prune would delete all under the prefix; if that is meant, use 'latchkey delete --prefix'")
	}
	if m.summary.BrokenOff && m.prune {
		return errors.New(`the input broke off, since its last line has "more":true, so --prune would delete the rest; export it again or, if you cut or sorted it on purpose, take that field out of the last line` + "\nNothing was written")
	} else if m.summary.BrokenOff {
		m.warn(`the last line has "more":true, so this is only a part of an export`)
	}
	for _, loss := range target.Losses() {
		m.warn(fmt.Sprintf("some keys lose %s: %d, starting with %.64q", loss.What, loss.Keys, loss.First))
	}
	if m.summary.Revision != 0 {
		m.afterwards = func() error { return m.passEtcd(c) }
	}
	return m.run(c, target, func(prefix string) iter.Seq2[client.Item, error] { return c.List(m.Context(), prefix) }, prune)
}

// passEtcd moves the revision beyond any that a client can have from etcd. A watch from
// such a revision is then refused as compacted, where it would miss changes in silence.
func (m *importer) passEtcd(c *client.Client) error {
	goal := client.Revision(m.summary.Revision + etcdHeadroom)
	reached, err := c.AdvanceRevision(m.Context(), goal)
	switch {
	case errors.Is(err, client.ErrForbidden):
		m.warn("the revision was not moved past etcd's, since that needs an unlimited token; run the import again with one, or restart every program that has read from etcd")
	case errors.Is(err, client.ErrBadRequest): // A repeat would fare no better.
		return fmt.Errorf("%w\nThe keys are imported, but the revision cannot move past etcd's. Restart every program that has read from etcd", err)
	case err != nil:
		return fmt.Errorf("%w\nThe keys are imported, but the revision may not have moved past etcd's, to %d. Run the command again", err, goal)
	default:
		m.report.Revision = reached
	}
	return nil
}

func (m *importer) read() (*reconcile.Target, error) {
	var entries dump.Entries
	if m.dir != "" {
		tree, err := dump.OpenTree(m.dir)
		if err != nil {
			return nil, err
		}
		defer tree.Close()
		entries = tree.Read()
	} else {
		in, _, err := openInput(m.Command, m.file)
		if err != nil {
			return nil, err
		}
		defer in.Close()
		entries = dump.Read(asUTF8(in), m.format, &m.summary)
	}
	target, err := reconcile.ReadTarget(m.underPrefix(entries))
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nNothing was written", cmp.Or(m.dir, inputName(m.file)), err)
	}
	return target, nil
}

// underPrefix puts --prefix before each key, unless the keys of a dump have it. If only
// some do, either reading of the flag could be wrong.
func (m *importer) underPrefix(entries dump.Entries) dump.Entries {
	return func(yield func(dump.Entry, error) bool) {
		var first *dump.Entry
		inside := func(e dump.Entry) bool { return m.dir == "" && strings.HasPrefix(e.Key, m.prefix) }
		for e, err := range entries {
			if first == nil {
				first = new(e)
			}
			switch {
			case err != nil:
			case inside(e) != inside(*first):
				err = fmt.Errorf("%v and %v do not both begin with --prefix %.64q; give a prefix that all the keys have, or a new one to put before them", *first, e, m.prefix)
			case !inside(e) && e.Key != "":
				e.Key = m.prefix + e.Key
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
