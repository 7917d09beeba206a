package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/latchkey-kv/latchkey/internal/api/httpapi"
	"github.com/latchkey-kv/latchkey/internal/service"
	"github.com/latchkey-kv/latchkey/server"
)

// described is the document, made strict: an answer's every field must be in it.
var described = sync.OnceValue(func() *openapi3.T {
	document, err := openapi3.NewLoader().LoadFromFile("../internal/api/httpapi/openapi.yaml")
	if err != nil {
		panic(err)
	}
	for _, item := range document.Paths.Map() {
		for _, op := range item.Operations() {
			for _, response := range op.Responses.Map() {
				for _, media := range response.Value.Content {
					forbidOtherFields(media.Schema)
				}
			}
		}
	}
	openapi3filter.RegisterBodyDecoder("application/vnd.latchkey.batch", openapi3filter.FileBodyDecoder)
	openapi3filter.RegisterBodyDecoder("text/event-stream", openapi3filter.FileBodyDecoder)
	return document
})

func forbidOtherFields(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	for _, inner := range ref.Value.Properties {
		ref.Value.WithoutAdditionalProperties()
		forbidOtherFields(inner)
	}
	for _, inner := range ref.Value.OneOf {
		forbidOtherFields(inner)
	}
	forbidOtherFields(ref.Value.Items)
}

func routeOf(r *http.Request) *routers.Route {
	for path, item := range described().Paths.Map() {
		stem, _, named := strings.Cut(path, "{")
		if op := item.Operations()[r.Method]; op != nil && (r.URL.Path == path || named && strings.HasPrefix(r.URL.Path, stem)) {
			return &routers.Route{Spec: described(), Path: path, PathItem: item, Method: r.Method, Operation: op}
		}
	}
	return nil
}

// conforms holds an answer against the document, and the parameters of a request
// that was accepted too.
func conforms(response *http.Response, body []byte) error {
	route := routeOf(response.Request)
	if route == nil {
		if response.StatusCode != http.StatusNotFound && response.StatusCode != http.StatusMethodNotAllowed {
			return fmt.Errorf("an undescribed route answers %d", response.StatusCode)
		}
		return nil
	}
	for name := range response.Request.URL.Query() {
		if response.StatusCode < 300 && route.Operation.Parameters.GetByInAndName("query", name) == nil {
			return fmt.Errorf("the parameter %s is accepted, but not described", name)
		}
	}
	return openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: response.Request, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

func TestTheServedDocumentDescribesExactlyTheRoutes(t *testing.T) {
	t.Parallel()
	s, err := server.Start(localConfig(t), nil)
	a := adopt(t, s, err)
	document, err := openapi3.NewLoader().LoadFromData([]byte(a.do("GET /v1/openapi.json").is(200).body))
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	variable := regexp.MustCompile(`[{*:].*`)
	var served, listed []string
	for _, r := range s.Routes() {
		served = append(served, r.Method+" "+variable.ReplaceAllString(r.Path, "_"))
	}
	for path, item := range document.Paths.Map() {
		for method, op := range item.Operations() {
			listed = append(listed, method+" "+variable.ReplaceAllString(path, "_"))
			for _, p := range op.Parameters {
				if p.Value.In != "query" || method == http.MethodHead || p.Value.Schema.Value.Type.Is("array") {
					continue
				}
				line := method + " " + variable.ReplaceAllString(path, "x") + "?" + p.Value.Name + "=%25&" + p.Value.Name + "=%25"
				a.do(line).is(400, "is repeated") // And not "unknown".
			}
		}
	}
	slices.Sort(served)
	slices.Sort(listed)
	equal(t, "routes", strings.Join(listed, "\n"), strings.Join(served, "\n"))

	var codes []service.Code
	for _, code := range document.Components.Schemas["Problem"].Value.Properties["code"].Value.Enum {
		codes = append(codes, service.Code(code.(string)))
	}
	slices.Sort(codes)
	equal(t, "codes", fmt.Sprint(codes), fmt.Sprint(slices.Sorted(maps.Keys(httpapi.Statuses))))
}

func TestAnswersThatDifferFromTheDocumentAreCaught(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		fine   bool
	}{
		{200, `{"deleted":1,"revision":32}`, true},
		{202, `{"deleted":1,"revision":32}`, false},
		{200, `{"deleted":1}`, false},
		{200, `{"deleted":true,"revision":32}`, false},
		{200, `{"deleted":1,"revision":32,"extra":1}`, false},
	} {
		err := conforms(&http.Response{
			Request:    httptest.NewRequest(http.MethodDelete, "/v1/kv/a", nil),
			StatusCode: c.status, Header: http.Header{"Content-Type": {"application/json"}},
		}, []byte(c.body))
		if (err == nil) != c.fine {
			t.Errorf("%d %s: %v", c.status, c.body, err)
		}
	}
}

func conformsAsStream(response *http.Response) error {
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("got %d %s", response.StatusCode, body)
	}
	return conforms(response, nil)
}
