package server_test

import (
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
)

func TestOnlyALargeRequestIsCalledTooLarge(t *testing.T) {
	c, _ := etcdNode(t)
	value := strings.Repeat("v", command.MaxValueBytes)
	failsAs(t, "a large value", c.tryPut("k", value+"v", 0), rpctypes.ErrGRPCRequestTooLarge)
	var keeps []*pb.RequestOp
	for i := range 4 {
		c.put(fmt.Sprint(i), value)
		keeps = append(keeps, opPut(fmt.Sprint(i), ""))
		keeps[i].GetRequestPut().IgnoreValue = true
	}
	err := errorOf(c.txn(keeps...))
	equal(t, "the code", status.Code(err), status.Code(rpctypes.ErrGRPCRequestTooLarge))
	mentions(t, err, "latchkey: ", "with the values that it keeps")
}
