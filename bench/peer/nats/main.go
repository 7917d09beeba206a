// Command nats runs one NATS server for the benchmark, from a file in NATS's own format.
package main

import (
	"flag"
	"log"

	"github.com/nats-io/nats-server/v2/server"
)

func main() {
	flag.Parse()
	options, err := server.ProcessConfigFile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	node, err := server.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	node.ConfigureLogger()
	node.Start()
	node.WaitForShutdown()
}
