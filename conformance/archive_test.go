//go:build linux

package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/latchkey-kv/latchkey/client"
	"github.com/latchkey-kv/latchkey/internal/cli/localcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
)

// An s3 is a real server with one bucket, on loopback. The test's programs find it in their environment.
type s3 struct {
	*process
	*minio.Client
	args []string
}

const bucket = "backups"

func startS3(t *testing.T) *s3 {
	needPrograms(t, "weed")
	const access, secret = "tester", "the-secret-of-the-tester"
	dir, a, b := t.TempDir(), freeAddrs(t), freeAddrs(t)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": "http://" + a.HTTP, "AWS_ENDPOINT_URL_S3": "", "AWS_ACCESS_KEY_ID": access, "AWS_SECRET_ACCESS_KEY": secret,
		"AWS_SESSION_TOKEN": "", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
	} {
		t.Setenv(name, value)
	}
	s := &s3{args: []string{
		"weed", "-logdir=" + dir, "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(dir, "filer"), "-s3.localSocket=" + filepath.Join(dir, "s3"),
	}}
	for flag, addr := range map[string]string{
		"s3.port": a.HTTP, "s3.port.grpc": a.Peer, "master.port": a.Gossip, "master.port.grpc": a.Etcd,
		"volume.port": b.HTTP, "volume.port.grpc": b.Peer, "filer.port": b.Gossip, "filer.port.grpc": b.Etcd,
	} {
		_, port, _ := net.SplitHostPort(addr)
		s.args = append(s.args, "-"+flag+"="+port)
	}
	s.process = start(t, s.args...)
	s.Client = testkit.Value(minio.New(a.HTTP, &minio.Options{Creds: credentials.NewStaticV4(access, secret, ""), Region: "us-east-1", MaxRetries: 1}))
	eventually(t, func() error { return s.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) })
	return s
}

func (s *s3) objects(folder string) (names []string) {
	for o := range s.ListObjectsIter(bounded(s.t), bucket, minio.ListObjectsOptions{Recursive: true}) {
		if must(s.t, o.Err); strings.Contains(o.Key, folder) {
			names = append(names, o.Key)
		}
	}
	return names
}

func latchkey(args ...string) []string {
	return slices.Concat([]string{filepath.Join(buildDir, "latchkey")}, args)
}

// churn puts, deletes and leases keys until the result is called. A write may fail.
func churn(t *testing.T, c *clientv3.Client) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	var writing sync.WaitGroup
	writing.Go(func() {
		for ticks := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-ticks {
			call, done := context.WithTimeout(ctx, time.Second)
			switch key := fmt.Sprint("k/", rand.IntN(500)); rand.IntN(50) {
			case 0:
				_, _ = c.Delete(call, key, clientv3.WithPrefix())
			case 1:
				if lease, err := c.Grant(call, 1); err == nil {
					_, _ = c.Put(call, key, "leased", clientv3.WithLease(lease.ID))
				}
			default:
				_, _ = c.Put(call, key, strings.Repeat(key, rand.IntN(300)))
			}
			done()
		}
	})
	stop = func() { cancel(); writing.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestArchiveInS3(t *testing.T) {
	const place = "s3://" + bucket + "/some/path"
	server, key := startS3(t), testkit.Value(age.GenerateHybridIdentity())
	c := layOut(t, localcluster.Settings{"backup.to": place, "backup.recipients": []string{key.Recipient().String()}, "backup.keep": "8s"})
	must(t, c.Start(bounded(t)))
	native := testkit.Value(client.New(client.Config{Endpoints: c.Endpoints()}))
	defer native.Close()
	from := []string{"--from", place, "--identity", save(t, t.TempDir(), "key", key.String())}
	status := latchkey("status", "--timeout=1s", "--endpoints", strings.Join(c.Endpoints(), ","))
	stop := churn(t, connect(t, c.addrs("")...))

	// proveLevel waits until a restore has all that has been written, and holds its digest against a node's.
	proveLevel := func(what string) (dir string) {
		t.Helper()
		written := testkit.Value(native.Digest(bounded(t), 0)).Revision
		var report struct {
			Restored struct{ Revision client.Revision }
			Digest   string
		}
		eventually(t, func() error {
			dir = filepath.Join(t.TempDir(), "data")
			out, err := output(t, latchkey(append(from, "restore", "--json", "--data-dir", dir)...)...)
			if err == nil && (json.Unmarshal([]byte(out), &report) != nil || report.Restored.Revision < written) {
				err = fmt.Errorf("%s, a restore lacks revision %d: %s", what, written, out)
			}
			return err
		})
		if want := testkit.Value(native.Digest(bounded(t), report.Restored.Revision)); report.Digest != want.Digest {
			t.Fatalf("%s, a restore gave %+v, and the cluster had %+v", what, report, want)
		}
		// A check may meet objects as they expire.
		eventually(t, func() error {
			out, err := output(t, latchkey(append(from, "backups", "--check")...)...)
			if strings.Contains(out, "gap") && err == nil {
				t.Fatalf("%s, the archive has a gap: %s", what, out)
			}
			return err
		})
		return dir
	}
	proveLevel("at first")
	first := server.objects("/full/")[0]

	for range 2 {
		c.Node(3).Kill()
		proveLevel("after the shipper's death")
		must(t, c.Start(bounded(t)))
		proveLevel("after its return")
	}

	server.kill()
	eventually(t, func() error {
		if out, _ := output(t, status...); !strings.Contains(out, "the archive fails") {
			return fmt.Errorf("the status does not tell of the outage: %s", out)
		}
		return nil
	})
	c.Node(3).Kill()
	testkit.Value(native.Put(bounded(t), "during the outage", nil))
	server.process = start(t, server.args...)
	proveLevel("after an outage and an election")
	must(t, c.Start(bounded(t)))
	prints(t, "It is healthy", status...)
	testkit.Eventually(t, "the first full backup has expired", func() bool { return !slices.Contains(server.objects("/full/"), first) })

	stop()
	dir := proveLevel("at last")
	c.Close()
	heir := layOut(t, nil)
	must(t, os.Rename(dir, heir.Node(1).DataDir))
	must(t, heir.Start(bounded(t)))
	prints(t, "identical", latchkey("verify", "--endpoints", heir.Node(3).URL())...)
	prints(t, "during the outage", latchkey("list", "during", "--endpoints", heir.Node(3).URL())...)

	newest := slices.Max(server.objects("/full/"))
	testkit.Value(server.PutObject(bounded(t), bucket, newest, strings.NewReader("age"), 3, minio.PutObjectOptions{}))
	if out, err := output(t, latchkey(append(from, "restore", "--data-dir", t.TempDir())...)...); err == nil || !strings.Contains(out, newest+" is damaged") {
		t.Errorf("a restore from a damaged backup printed %s", out)
	}
}
