package storage

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/utils/clock"

	"github.com/latchkey-kv/latchkey/internal/tests/testcluster"
	"github.com/latchkey-kv/latchkey/internal/tests/testkit"
	"github.com/latchkey-kv/latchkey/server"
)

const valuePrefix = "test!"

var pods = schema.GroupResource{Resource: "pods"}

var must = testkit.Must

// A rig is a store of pods, with the handles on it that the tests ask for.
type rig struct {
	storage.Interface
	client *kubernetes.Client
	codec  *breakableCodec
	prefix *suite.PrefixTransformer
	// transformer is the one in use, which a test may replace.
	transformer replaceable
	reads       *suite.KVRecorder
	lists       *suite.KubernetesRecorder
}

func connect(t *testing.T, addr string) *kubernetes.Client {
	client, err := kubernetes.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func newRig(t *testing.T) *rig {
	addr := testcluster.FreeAddr(t)
	testcluster.Start(t, 1, func(c *server.Config) { c.Etcd.Listen = addr })
	client := connect(t, addr)

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	must(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	r := &rig{
		client: client, prefix: suite.NewPrefixTransformer([]byte(valuePrefix), false), lists: suite.NewKubernetesRecorder(client.Kubernetes),
		codec: &breakableCodec{Codec: apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion)},
	}
	r.transformer.use(r.prefix)
	r.reads = suite.NewKVRecorder(client.KV, r.lists)
	client.KV, client.Kubernetes = r.reads, r.lists

	compactor := etcd3.NewCompactor(connect(t, addr).Client, 0, clock.RealClock{}, nil) // Its reads are not the tests'.
	t.Cleanup(compactor.Stop)
	leases, versioner := etcd3.NewDefaultLeaseManagerConfig(), storage.APIObjectVersioner{}
	leases.ReuseDurationSeconds = 1
	store, err := etcd3.New(client, compactor, r.codec, func() runtime.Object { return new(example.Pod) }, func() runtime.Object { return new(example.PodList) },
		"", "/pods/", pods, &r.transformer, leases, etcd3.NewDefaultDecoder(r.codec, versioner), versioner)
	must(t, err)
	t.Cleanup(store.Close)
	r.Interface = store
	return r
}

type replaceable struct {
	now atomic.Pointer[value.Transformer]
}

func (r *replaceable) use(t value.Transformer) (undo func()) {
	before := r.now.Swap(&t)
	return func() { r.now.Store(before) }
}

func (r *replaceable) TransformFromStorage(ctx context.Context, data []byte, c value.Context) ([]byte, bool, error) {
	return (*r.now.Load()).TransformFromStorage(ctx, data, c)
}

func (r *replaceable) TransformToStorage(ctx context.Context, data []byte, c value.Context) ([]byte, error) {
	return (*r.now.Load()).TransformToStorage(ctx, data, c)
}

func (r *rig) UpdatePrefixTransformer(modify suite.PrefixTransformerModifier) func() {
	return r.transformer.use(modify(suite.NewPrefixTransformer([]byte(valuePrefix), false)))
}

func (r *rig) UpdateTransformer(modify suite.TransformerModifier) func() {
	return r.transformer.use(modify(*r.transformer.now.Load()))
}

type breakableCodec struct {
	runtime.Codec
	broken atomic.Bool
}

func (c *breakableCodec) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if c.broken.Load() {
		return nil, nil, errors.New("synthetic error")
	}
	return c.Codec.Decode(data, kind, into)
}

// corruption returns the error by which the store knows a damaged object.
func corruption() error {
	other := etcd3.WithCorruptObjErrorHandlingTransformer(suite.NewPrefixTransformer([]byte("other"), false))
	_, _, err := other.TransformFromStorage(context.Background(), []byte("damaged"), value.DefaultContext("key"))
	return err
}

// checkStored requires a key to hold a pod without a resource version.
func (r *rig) checkStored(ctx context.Context, t *testing.T, key string) {
	got, err := r.client.KV.Get(ctx, key)
	must(t, err)
	if len(got.Kvs) != 1 {
		t.Fatalf("%s has %d values", key, len(got.Kvs))
	}
	pod, err := runtime.Decode(r.codec, got.Kvs[0].Value[len(valuePrefix):])
	must(t, err)
	if version := pod.(*example.Pod).ResourceVersion; version != "" {
		t.Errorf("%s is stored with the resource version %s", key, version)
	}
}

// checkCalls requires a list to have read each object once, in pages that double in size.
func (r *rig) checkCalls(t *testing.T, pageSize, objects uint64) {
	pages := uint64(1)
	for covered := uint64(1); pageSize > 0 && covered < objects; pages++ {
		covered += pageSize << pages
	}
	if decoded, calls := r.prefix.GetReadsAndReset(), r.reads.GetReadsAndReset()+r.reads.GetStreamReadsAndReset(); decoded != objects || calls != pages {
		t.Errorf("the list has read %d objects in %d calls, want %d in %d", decoded, calls, objects, pages)
	}
}

func (r *rig) advance(ctx context.Context, t *testing.T) int64 {
	put, err := r.client.Put(ctx, "unrelated", "")
	must(t, err)
	return put.Header.Revision
}

// compact does as the API server's compactor, and waits until the store has heard of it.
func (r *rig) compact(ctx context.Context, t *testing.T, version string) {
	revision, err := strconv.ParseInt(version, 10, 64)
	must(t, err)
	_, err = r.client.Put(ctx, "compact_rev_key", version)
	must(t, err)
	_, err = r.client.Compact(ctx, revision)
	must(t, err)
	must(t, wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return r.CompactRevision() == revision, nil
	}))
}
