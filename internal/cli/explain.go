package cli

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/latchkey-kv/latchkey/client"
)

const tokenAdvice = "Set LATCHKEY_TOKEN to one of the cluster's auth.tokens, or pass --token"

// explain turns a command's failure into its exit status and its message. The client
// and the nodes speak of settings and parameters; a command speaks of its flags.
func (r *remote) explain(err error) error {
	if err == nil {
		return nil
	}
	exit, decided := errors.AsType[exitError](err)
	if !decided {
		exit = exitError{exitStatusOf(err), err}
	}
	if exit.cause != nil {
		exit.cause = r.reword(exit.cause)
	}
	return exit
}

// exitStatusOf gives the failures that scripts branch on statuses of their own.
func exitStatusOf(err error) int {
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitUnknown
	case errors.Is(err, client.ErrNotFound):
		return exitNotFound
	case errors.Is(err, client.ErrConditionFailed), errors.Is(err, client.ErrLockLost):
		return exitRefused
	}
	return exitFailed
}

func (r *remote) reword(err error) error {
	refusal, refused := err.(*client.Error) //nolint:errorlint // One that is wrapped has more to say, which must stay.
	switch {
	case refused && refusal.Is(client.ErrConditionFailed) && refusal.Revision == 0:
		return errors.New("the key is absent, so it is not at the revision of --if-revision, where absent is 0")
	case refused && refusal.Is(client.ErrConditionFailed):
		return fmt.Errorf("the key is at revision %d, not at that of --if-revision; read it again", refusal.Revision)
	case refused && refusal.Is(client.ErrHistoryGone):
		return fmt.Errorf("that revision or time is not in the history, which goes from revision %d to the present; 'latchkey history' shows what is left, and storage.history_age sets how much is kept", refusal.Oldest)
	case refused && refusal.Is(client.ErrUnauthorized) && r.config().CertFile == "":
		return errors.New("the token is missing or unknown\n" + tokenAdvice)
	}
	if advice := r.adviceOn(err); advice != "" {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	return err
}

// adviceOn names the flag that mends a failure to get through to a node, if one does.
func (r *remote) adviceOn(err error) string {
	endpoints := r.source("endpoints")
	_, unknownAuthority := errors.AsType[x509.UnknownAuthorityError](err)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	alert, ofSocket := errors.AsType[*net.OpError](err)
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case ofSocket && alert.Op == "remote error" && r.config().CertFile != "":
		return "The node refuses the certificate of " + r.source("cert-file") + "; give one that has not expired, from an authority in its http.tls.client_ca_file"
	case errors.Is(err, client.ErrUnauthorized):
		return tokenAdvice
	case unknownAuthority:
		return "Give the certificate of the authority that signed the node's with --ca-file, or in LATCHKEY_CA_FILE"
	case wrongName:
		return "In " + endpoints + ", call the node by a name that its certificate has"
	case notTLS:
		return "The node does not serve HTTPS; write http://host:port in " + endpoints + ", since --ca-file makes host:port mean HTTPS"
	case refused && refusal.Code == "" && refusal.Status == http.StatusBadRequest:
		return "If the node serves HTTPS, write https://host:port in " + endpoints + ", or pass --ca-file"
	case refused && refusal.Code == "", errors.Is(err, client.ErrNotApplied) && r.Context().Err() == nil:
		return fmt.Sprintf("The nodes to try come from %s: %s", endpoints, strings.Join(r.config().Endpoints, ","))
	}
	return ""
}

// blameSetting says which flag or variable client.New has refused with err.
func (r *remote) blameSetting(err error) error {
	all := r.config()
	for _, setting := range []struct {
		flag  string
		alone client.Config
	}{
		{"token", client.Config{Token: all.Token}},
		{"ca-file", client.Config{CAFile: all.CAFile}},
		{"cert-file", client.Config{CertFile: all.CertFile, KeyFile: all.KeyFile}},
		{"endpoints", client.Config{Endpoints: all.Endpoints}},
	} {
		c, refusal := client.New(setting.alone)
		if refusal != nil {
			return fmt.Errorf("%s: %s", r.source(setting.flag), strings.TrimPrefix(refusal.Error(), "latchkey: "))
		}
		c.Close()
	}
	return err
}

// source names a flag as the user gave it: as the flag, or as its variable.
func (r *remote) source(flag string) string {
	variable := "LATCHKEY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	if r.Flags().Lookup(flag).Value.String() == "" && os.Getenv(variable) != "" {
		return variable
	}
	return "--" + flag
}
