package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/latchkey-kv/latchkey/internal/archive"
)

// A listing is what one cluster's archive holds.
type listing struct {
	Cluster   string            `json:"cluster_id"`
	Objects   int               `json:"objects"`
	Bytes     int64             `json:"bytes"`
	Stretches []archive.Stretch `json:"restorable"`
	// Checked is set once all of it has been read, and found sound.
	Checked bool `json:"checked"`
}

func newBackupsCommand() *cobra.Command {
	var source archiveSource
	var check, asJSON bool
	cmd := &cobra.Command{
		Use:   "backups --from PLACE",
		Short: "List what can be restored from an archive; exits 1 if an object is missing or damaged",
		Long: `List what can be restored from an archive. No node need run, and only --check needs a key.

With --check it reads every object, applies every update to a temporary copy in $TMPDIR, and
compares each result with the digest that the cluster had. It exits 1 if an object is missing or damaged.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if source.from == "" {
				return usageError("name the archive with --from, as backup.to has it")
			}
			readers, err := source.openAll()
			if err != nil {
				return err
			}
			listings := listingsOf(readers)
			var faults error
			for i, r := range readers {
				err := r.Losses()
				if check {
					bar := newProgress(cmd, "checking "+listings[i].Cluster, 0, progressbar.OptionShowBytes(true))
					err = errors.Join(r.Check(cmd.Context(), scratchDisk, bar), bar.Close())
				}
				listings[i].Checked, faults = check && err == nil, errors.Join(faults, err)
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), map[string][]listing{"archives": listings})
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), listingsText(listings))
			}
			return errors.Join(faults, err)
		},
	}
	source.addFlags(cmd)
	cmd.Flags().BoolVar(&check, "check", false, "read and verify everything")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func listingsOf(readers []*archive.Reader) (listings []listing) {
	for _, r := range readers {
		l := listing{Cluster: r.Cluster().String(), Stretches: append([]archive.Stretch{}, r.Stretches()...)}
		l.Objects, l.Bytes = r.Size()
		listings = append(listings, l)
	}
	return listings
}

func listingsText(listings []listing) string {
	var text strings.Builder
	for _, l := range listings {
		fmt.Fprintf(&text, "Cluster %s has %d objects (%s).\n", l.Cluster, l.Objects, sizeText(l.Bytes))
		for i, s := range l.Stretches {
			if i > 0 {
				fmt.Fprintln(&text, "  A gap follows, within which nothing can be restored.")
			}
			fmt.Fprintf(&text, "  Restorable from %v to %v.\n", s.From, s.To)
		}
		if len(l.Stretches) == 0 {
			fmt.Fprintln(&text, "  Nothing can be restored.")
		} else if l.Checked {
			fmt.Fprintln(&text, "  All objects were read, and are sound.")
		}
	}
	return text.String()
}
