package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/latchkey-kv/latchkey/client"
)

func Example() {
	c, stop := startNode()
	defer stop()
	ctx := context.Background()

	if _, err := c.Put(ctx, "greeting", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	item, err := c.Get(ctx, "greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", item.Value)

	_, err = c.Put(ctx, "greeting", []byte("hi"), client.IfAbsent())
	fmt.Println(errors.Is(err, client.ErrConditionFailed))
	// Output:
	// hello
	// true
}

func ExampleClient_List() {
	c, stop := startNode()
	defer stop()
	ctx := context.Background()

	for _, page := range []string{"home", "about", "home"} {
		if _, err := c.Add(ctx, "hits/"+page, 1); err != nil {
			log.Fatal(err)
		}
	}
	for item, err := range c.List(ctx, "hits/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s\n", item.Key, item.Value)
	}
	// Output:
	// hits/about 1
	// hits/home 2
}

func ExampleClient_Txn() {
	c, stop := startNode()
	defer stop()

	transfer := client.Txn{
		If:   []client.Condition{client.Absent("paid/42")},
		Then: []client.Op{client.OpAdd("from", -5), client.OpAdd("to", 5), client.OpPut("paid/42", nil)},
	}
	for range 2 {
		result, err := c.Txn(context.Background(), transfer)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Succeeded)
	}
	// Output:
	// true
	// false
}

func ExampleClient_WatchPrefix() {
	c, stop := startNode()
	defer stop()
	ctx := context.Background()

	revision, err := c.Put(ctx, "sessions/1", []byte("active"), client.TTL(100*time.Millisecond))
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range c.WatchPrefix(ctx, "sessions/", client.After(revision)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Changes[0].Key, "deleted:", event.Changes[0].Deleted)
		break
	}
	// Output: sessions/1 deleted: true
}

func ExampleClient_Lock() {
	c, stop := startNode()
	defer stop()
	ctx := context.Background()

	lock, err := c.Lock(ctx, "report", client.LockTTL(10*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	// Work under the lock's context, and write through the lock.
	if _, err := lock.Put(lock.Context(), "report/state", []byte("done")); err != nil {
		log.Fatal(err)
	}
	if err := lock.Unlock(ctx); err != nil {
		log.Fatal(err)
	}
	_, err = lock.Put(ctx, "report/state", []byte("too late"))
	fmt.Println(errors.Is(err, client.ErrLockLost))
	// Output: true
}

func ExampleClient_Campaign() {
	c, stop := startNode()
	defer stop()
	ctx := context.Background()

	term, err := c.Campaign(ctx, "scheduler", []byte("host-a:8080"))
	if err != nil {
		log.Fatal(err)
	}
	for leader, err := range c.Observe(ctx, "scheduler") {
		if err != nil {
			log.Fatal(err)
		}
		if !leader.Elected {
			fmt.Println("nobody leads")
			break
		}
		fmt.Printf("%s leads\n", leader.Value)
		if err := term.Resign(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// host-a:8080 leads
	// nobody leads
}
