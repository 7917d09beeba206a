package httpapi

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/latchkey-kv/latchkey/internal/api/console"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// console needs no token: its files hold no data, and it is the page that asks for one.
func (a *API) console(c *gin.Context) {
	if name := cmp.Or(c.Param("file"), console.Page); !console.Serve(c.Writer, name) {
		a.refuse(c, service.NotFound.Because("the console has no file %.64q; open / in a browser", name))
	}
}
