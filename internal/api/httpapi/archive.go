package httpapi

import (
	"fmt"
	"time"

	"github.com/latchkey-kv/latchkey/internal/kv"
)

// worryingLag is far more than a request that is tried again takes.
const worryingLag = 5 * time.Second

type archiveRow struct {
	Shipping bool        `json:"shipping"`
	Revision kv.Revision `json:"revision"`
	Lag      float64     `json:"lag"`
}

func (a *API) describeArchive(page *statusPage) {
	if a.Shipper == nil {
		return
	}
	s := a.Shipper.Status()
	page.Archive = &archiveRow{s.Shipping, s.Revision, s.Lag.Seconds()}
	if behind := s.Lag.Round(time.Second); s.Err != nil {
		page.Problems = append(page.Problems, fmt.Sprintf("the archive fails, and is %v behind (%v); check backup.to, and this node's access to it", behind, s.Err))
	} else if s.Lag > worryingLag {
		page.Problems = append(page.Problems, fmt.Sprintf("the archive is %v behind; unless a full backup is on its way, check the connection to backup.to", behind))
	}
}
