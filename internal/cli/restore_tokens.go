package cli

import (
	"fmt"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// noteTokens names the tokens and users on a restored disk, since some may have been revoked after the backup.
func (r *restoration) noteTokens(disk kv.Disk) error {
	image, err := disk.Image()
	if err != nil {
		return err
	}
	defer image.Close()
	var shown []string
	users := kv.Users.Key("")
	next := image.Seek(users)
	for k, _ := next(); k.HasPrefix(users); k, _ = next() {
		name := strings.Clone(string(k[len(users):]))
		r.Tokens, shown = append(r.Tokens, name), append(shown, printable(name))
	}
	if shown != nil {
		r.notes = append(r.notes, fmt.Sprintf("These tokens and users are valid again: %s. Revoke those that were revoked since.", strings.Join(shown, ", ")))
	}
	return nil
}
