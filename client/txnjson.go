package client

import (
	"context"
	"encoding/json"
	"net/http"
)

// TxnJSON is Txn for a transaction that is in the API's JSON already, as one from a
// file is. The node checks it, and its answer is returned as it came.
func (c *Client) TxnJSON(ctx context.Context, txn json.RawMessage, options ...WriteOption) (json.RawMessage, error) {
	if len(txn) > maxTxnBytes {
		return nil, tooLarge("the transaction", len(txn), maxTxnBytes)
	}
	return doJSON[json.RawMessage](ctx, c, c.write(http.MethodPost, withOptions("/v1/txn", options), txn))
}
