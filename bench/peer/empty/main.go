// Command empty serves, at the address it is given, a gin handler that does nothing.
package main

import (
	"flag"
	"log"
	"net/http"

	"github.com/gin-gonic/gin"
)

func main() {
	flag.Parse()
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.GET("/*key", func(c *gin.Context) { c.Status(http.StatusOK) })
	log.Fatal(http.ListenAndServe(flag.Arg(0), router))
}
