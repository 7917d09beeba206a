package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/latchkey-kv/latchkey/internal/command"
	"github.com/latchkey-kv/latchkey/internal/service"
)

// Clients tell etcd's errors apart by their texts. So wherever etcd has an error for a
// problem, that takes the place of the problem's own detail.
var (
	problemErrors = map[service.Code]error{
		service.Unauthorized:   rpctypes.ErrGRPCInvalidAuthToken,
		service.Forbidden:      rpctypes.ErrGRPCPermissionDenied,
		service.HistoryGone:    rpctypes.ErrGRPCCompacted,
		service.TooLarge:       rpctypes.ErrGRPCRequestTooLarge,
		service.NoSpace:        rpctypes.ErrGRPCNoSpace,
		service.OutcomeUnknown: rpctypes.ErrGRPCTimeout,
	}
	refusalErrors = map[command.Refusal]error{
		command.NoKey:       rpctypes.ErrGRPCKeyNotFound,
		command.NoLease:     rpctypes.ErrGRPCLeaseNotFound,
		command.LeaseExists: rpctypes.ErrGRPCLeaseExist,

		command.UserExists:           rpctypes.ErrGRPCUserAlreadyExist,
		command.RoleExists:           rpctypes.ErrGRPCRoleAlreadyExist,
		command.NoUser:               rpctypes.ErrGRPCUserNotFound,
		command.NoRole:               rpctypes.ErrGRPCRoleNotFound,
		command.RoleNotGranted:       rpctypes.ErrGRPCRoleNotGranted,
		command.PermissionNotGranted: rpctypes.ErrGRPCPermissionNotGranted,
		command.NoRootUser:           rpctypes.ErrGRPCRootUserNotExist,
		command.NoRootRole:           rpctypes.ErrGRPCRootRoleNotExist,
		command.RootNeeded:           rpctypes.ErrGRPCInvalidAuthMgmt,
	}
)

// explain returns the error for a problem, or nil if there is none. It counts the problem, unless the client has gone.
func (c *call) explain(p *service.Problem) error {
	if p != nil && c.client.Err() == nil {
		c.config.Count(p)
	}
	switch {
	case p == nil:
		return nil
	case p.Ahead:
		return rpctypes.ErrGRPCFutureRev
	case problemErrors[p.Code] != nil:
		if p.Code == service.TooLarge { // Several limits share that error.
			c.tellCause(p.Detail)
		}
		return problemErrors[p.Code]
	case p.Code == service.BadRequest:
		return detailed(codes.InvalidArgument, p.Detail)
	case p.Code == service.Overloaded:
		return detailed(codes.ResourceExhausted, p.Detail)
	case c.service.Closing():
		return rpctypes.ErrGRPCStopped
	case c.needsLeader && c.service.CutOff():
		return rpctypes.ErrGRPCNoLeader
	default: // "no leader" would end a watch for good, where this has its client try another node.
		return detailed(codes.Unavailable, p.Detail)
	}
}

// causeKey names the metadata that has a problem's own detail.
const causeKey = "latchkey-cause"

func (c *call) tellCause(detail string) {
	_ = grpc.SetTrailer(c.client, metadata.Pairs(causeKey, detail)) // It fails if the client has gone.
}

// confess keeps a call that fails after a write from an error which says that nothing was applied.
func (c *call) confess(err error) error {
	if err == nil || !c.written || c.client.Err() != nil {
		return err
	}
	c.tellCause("the key was written, but a later step failed: " + status.Convert(err).Message())
	return rpctypes.ErrGRPCTimeout
}

// explainAnswer is explain for the problem of a write.
func (c *call) explainAnswer(a *command.Answer, p *service.Problem) error {
	if err := refusalErrors[a.Refusal]; err != nil && p != nil {
		return err
	}
	if p != nil && p.Code == service.TooLarge && a.Refusal != command.Accepted { // etcd has no bound on work, and so no text for one.
		c.config.Count(p)
		return detailed(codes.InvalidArgument, p.Detail)
	}
	return c.explain(p)
}

func detailed(code codes.Code, detail string) error { return status.Error(code, "latchkey: "+detail) }

// explainEnd says why a context from Service.Lasting has ended, given the client's own.
func (c *call) explainEnd(lasting, client context.Context) error {
	if client.Err() != nil {
		return status.FromContextError(client.Err()).Err()
	}
	return c.explain(service.ProblemOf(context.Cause(lasting)))
}

// instead says what takes the place of each method that is not served.
var instead = map[string]string{
	pb.Cluster_MemberAdd_FullMethodName:      "run `latchkey member add`",
	pb.Cluster_MemberRemove_FullMethodName:   "run `latchkey member remove`",
	pb.Cluster_MemberUpdate_FullMethodName:   "restart the node at its new address, and check it with `latchkey member list`",
	pb.Cluster_MemberPromote_FullMethodName:  "change the node's node.role, and run `latchkey member add`",
	pb.Maintenance_Hash_FullMethodName:       "run `latchkey verify`",
	pb.Maintenance_HashKV_FullMethodName:     "run `latchkey verify`",
	pb.Maintenance_MoveLeader_FullMethodName: "every node takes writes, and any may stop; `latchkey status` shows them",
	pb.Maintenance_Downgrade_FullMethodName:  "run `latchkey restore` of the older release, on a backup that it made",
}

func unimplemented(method string) error {
	advice := instead[method]
	if advice == "" {
		return nil
	}
	return detailed(codes.Unimplemented, "this method is not offered; "+advice)
}
