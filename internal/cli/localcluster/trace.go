package localcluster

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// Record has the node record a trace of the cluster, and returns its id.
func (n *Node) Record(ctx context.Context, d time.Duration) (id string, err error) {
	patient := &http.Client{Transport: prober.Transport, Timeout: d + 2*probeTimeout}
	body, err := n.ask(ctx, patient, http.MethodPost, "/v1/trace?duration="+d.String())
	if err != nil {
		return "", err
	}
	var answer struct{ ID string }
	err = json.Unmarshal(body, &answer)
	return answer.ID, err
}

// Draw returns a page of one of the node's traces, as SVG.
func (n *Node) Draw(ctx context.Context, id string, query url.Values) ([]byte, error) {
	return n.get(ctx, "/v1/trace/"+id+"?"+query.Encode())
}
