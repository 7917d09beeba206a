//go:build linux

package conformance

import (
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3election/v3electionpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3lock/v3lockpb"
	"golang.org/x/sync/errgroup"

	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
)

func newSession(t *testing.T, c *clientv3.Client) *concurrency.Session {
	t.Helper()
	session, err := concurrency.NewSession(c)
	must(t, err)
	return session
}

func TestAMutexAndTheLockServiceExcludeEachOther(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, startCluster(t).addrs("")...)
	var inside atomic.Int32
	var contenders errgroup.Group
	for i := range 60 {
		session := newSession(t, client)
		lock := func() (unlock func() error, err error) {
			mutex := concurrency.NewMutex(session, "lock")
			return func() error { return mutex.Unlock(ctx) }, mutex.Lock(ctx)
		}
		if service := v3lockpb.NewLockClient(client.ActiveConnection()); i%2 == 0 {
			lock = func() (func() error, error) {
				held, err := service.Lock(ctx, &v3lockpb.LockRequest{Name: []byte("lock"), Lease: int64(session.Lease())})
				return func() error {
					_, err := service.Unlock(ctx, &v3lockpb.UnlockRequest{Key: held.Key})
					return err
				}, err
			}
		}
		contenders.Go(func() error {
			unlock, err := lock()
			if err != nil {
				return err
			}
			if inside.Add(1) != 1 {
				return errors.New("two hold the lock")
			}
			_, err = client.Put(ctx, "work", "")
			inside.Add(-1)
			return errors.Join(err, unlock())
		})
	}
	must(t, contenders.Wait())
}

func TestAnElectionAndTheElectionServiceAgree(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, startCluster(t).addrs("")...)
	service, name := v3electionpb.NewElectionClient(client.ActiveConnection()), &v3electionpb.LeaderRequest{Name: []byte("office")}
	first, second := newSession(t, client), newSession(t, client)
	if _, err := service.Leader(ctx, name); err == nil {
		t.Error("there is a leader before any campaign")
	}
	election := concurrency.NewElection(first, "office")
	must(t, election.Campaign(ctx, "first"))
	byPackage := election.Observe(ctx)
	byService, err := service.Observe(ctx, name)
	must(t, err)
	expect := func(want string) {
		t.Helper()
		told, err := byService.Recv()
		must(t, err)
		if a, b := string(told.Kv.Value), string((<-byPackage).Kvs[0].Value); a != want || b != want {
			t.Fatalf("the service observes %q and the package %q, want %q", a, b, want)
		}
	}
	expect("first")

	var won *v3electionpb.CampaignResponse
	var campaign errgroup.Group
	campaign.Go(func() (err error) {
		won, err = service.Campaign(ctx, &v3electionpb.CampaignRequest{Name: name.Name, Lease: int64(second.Lease()), Value: []byte("second")})
		return err
	})
	must(t, election.Proclaim(ctx, "still first"))
	expect("still first")
	must(t, first.Close())
	must(t, campaign.Wait())
	expect("second")
	proclamation := &v3electionpb.ProclaimRequest{Leader: won.Leader, Value: []byte("still second")}
	_, err = service.Proclaim(ctx, proclamation)
	must(t, err)
	expect("still second")
	_, err = service.Resign(ctx, &v3electionpb.ResignRequest{Leader: won.Leader})
	must(t, err)
	if _, err := service.Proclaim(ctx, proclamation); err == nil {
		t.Error("a leader that has resigned can proclaim")
	}
}

func TestSTMKeepsASum(t *testing.T) {
	t.Parallel()
	ctx, client := bounded(t), connect(t, startCluster(t).addrs("")...)
	const accounts, transfers = 4, 15
	var tellers errgroup.Group
	for teller := range 8 {
		tellers.Go(func() (err error) {
			for i := 0; i < transfers && err == nil; i++ {
				_, err = concurrency.NewSTM(client, func(stm concurrency.STM) error {
					for key, by := range map[string]int{fmt.Sprint("bank/", teller%accounts): -1, fmt.Sprint("bank/", (teller+1+i%3)%accounts): 1, "count": 1} {
						n, _ := strconv.Atoi(stm.Get(key))
						stm.Put(key, strconv.Itoa(n+by))
					}
					return nil
				}, concurrency.WithAbortContext(ctx))
			}
			return err
		})
	}
	must(t, tellers.Wait())
	all, err := client.Get(ctx, "bank/", clientv3.WithFromKey())
	must(t, err)
	sum := 0
	for _, item := range all.Kvs {
		n, _ := strconv.Atoi(string(item.Value))
		sum += n
	}
	if sum != 8*transfers {
		t.Errorf("the accounts and the count add up to %d, want %d", sum, 8*transfers)
	}
}

// The leases are alive for longer than their TTL, so each has been renewed across the deaths.
func TestTenThousandLeasesOutliveEachNode(t *testing.T) {
	const leases, ttl = 10_000, 10
	c := startCluster(t)
	ctx, client := bounded(t), connect(t, c.addrs("")...)
	var renewals [leases]atomic.Int32
	var lost atomic.Int32
	var grants errgroup.Group
	grants.SetLimit(64)
	for i := range leases {
		grants.Go(func() error {
			lease, err := client.Grant(ctx, ttl)
			if err != nil {
				return err
			}
			answers, err := client.KeepAlive(ctx, lease.ID)
			go func() {
				for range answers {
					renewals[i].Add(1)
				}
				lost.Add(1)
			}()
			return err
		})
	}
	must(t, grants.Wait())
	began := time.Now()
	renewAll := func(*localcluster.Node) {
		for i := range renewals {
			renewals[i].Store(0)
		}
		eventually(t, func() error {
			for i := range renewals {
				if renewals[i].Load() == 0 && lost.Load() == 0 {
					return fmt.Errorf("lease %d has not been renewed", i)
				}
			}
			return nil
		})
	}
	c.killEach(renewAll)
	for time.Since(began) <= ttl*time.Second {
		renewAll(nil)
	}
	left, err := client.Leases(ctx)
	must(t, err)
	if len(left.Leases) != leases || lost.Load() > 0 {
		t.Errorf("%d of %d leases are left, and the client has given %d up", len(left.Leases), leases, lost.Load())
	}
}
