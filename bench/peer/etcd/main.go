// Command etcd runs one etcd member for the benchmark, from a file in etcd's own YAML.
package main

import (
	"flag"
	"log"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	flag.Parse()
	config, err := embed.ConfigFromFile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	member, err := embed.StartEtcd(config)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(<-member.Err())
}
