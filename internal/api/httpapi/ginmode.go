package httpapi

import "github.com/latchkey-kv/latchkey/internal/base/ginmode"

// By now gin has read GIN_MODE, since this package imports it.
func init() { ginmode.Restore() }
