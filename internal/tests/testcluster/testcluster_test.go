package testcluster

import (
	"io"
	"net/http"
	"testing"
)

func TestARestartedNodeKeepsItsAddressAndCatchesUp(t *testing.T) {
	c := Start(t, 3)
	add := func(i int) string {
		response, err := http.Post(c.URL(i)+"/v1/kv/n?add=1", "", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			t.Fatal(err)
		}
		return string(body)
	}
	add(2)
	c.Stop(2)
	c.WaitReady()
	add(0)
	c.Restart(2)
	c.WaitReady()
	if got, want := add(2), `{"key":"n","value":"3",`; got[:len(want)] != want {
		t.Fatalf("the third add answers %s", got)
	}
}
