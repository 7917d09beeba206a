package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/latchkey-kv/latchkey/internal/archive/place"
)

// Backup says where the cluster keeps its archive. There is none while To is empty.
type Backup struct {
	// To is s3://bucket/path, or a directory that every node mounts.
	To string
	// Recipients are age's public keys. Plaintext does without them.
	Recipients []string
	Plaintext  bool
	// Keep is how far back a restore can reach.
	Keep time.Duration
}

func (b Backup) check() error {
	if b.To == "" {
		return refuse(len(b.Recipients) > 0, "backup.recipients is set, but nothing is backed up; set backup.to too")
	}
	_, _, err := b.Open()
	return errors.Join(err,
		refuse(len(b.Recipients) == 0 && !b.Plaintext, "backup.to is set without backup.recipients; give a public key that age-keygen has made, "+
			"or else backup.plaintext: true if whoever can read that place may read all data"),
		refuse(len(b.Recipients) > 0 && b.Plaintext, "backup.recipients and backup.plaintext are both set; keep one"),
		within("backup.keep", b.Keep, time.Second, 100*365*24*time.Hour))
}

// Open returns what To and Recipients stand for.
func (b Backup) Open() (_ place.Place, recipients []age.Recipient, _ error) {
	for i, text := range b.Recipients {
		parsed, err := age.ParseRecipients(strings.NewReader(text)) //nolint:staticcheck // Its successor refuses the X25519 keys that users have.
		if err != nil {                                             // It may be the private key, and so is not repeated.
			return nil, nil, fmt.Errorf("backup.recipients: entry %d is not a public key; give one that begins with age1, as 'age-keygen -y' prints it", i+1)
		}
		recipients = append(recipients, parsed...)
	}
	if len(recipients) > 1 {
		if _, err := age.Encrypt(new(strings.Builder), recipients...); err != nil {
			return nil, nil, fmt.Errorf("backup.recipients cannot be used together: %w", err)
		}
	}
	p, err := place.Open(b.To)
	if err != nil {
		return nil, nil, fmt.Errorf("backup.to: %w", err)
	}
	return p, recipients, nil
}
