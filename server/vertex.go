package server

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
	"golang.org/x/sync/errgroup"

	"simmer/server/internal/fault"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

const (
	maxInstances = 128
	// instancesAtOnce keeps one request from filling the queue.
	instancesAtOnce = 16
)

// vertexRoutes are those of a custom container on Google's Vertex AI.
func (s *Server) vertexRoutes() (routes []route) {
	if path := s.options.PredictRoute; path != "" {
		routes = append(routes, route{method: "POST", paths: []string{path}, handle: s.predictor(), errors: wire.LlamaError})
	}
	if path := s.options.HealthRoute; path != "" {
		routes = append(routes, route{method: "GET", paths: []string{path}, handle: s.withCatalog(health), errors: wire.LlamaError, public: true})
	}
	return routes
}

// predictor answers each instance through the route that its @requestFormat names. A failure is that instance's prediction.
func (s *Server) predictor() handler {
	paths := predictionPaths()
	return func(reply *wire.Reply, r *http.Request) error {
		var q struct {
			Instances []jsontext.Value `json:"instances"`
		}
		if err := wire.Decode(r, &q); err != nil {
			return err
		}
		if q.Instances == nil || len(q.Instances) > maxInstances {
			return fault.Invalid("instances must be an array of at most %d requests", maxInstances)
		}
		predictions := make([]jsontext.Value, len(q.Instances))
		var size atomic.Int64
		group, ctx := errgroup.WithContext(r.Context())
		group.SetLimit(min(instancesAtOnce, cmp.Or(tenant.PersonOf(ctx).MaxRequests, instancesAtOnce)))
		for i, instance := range q.Instances {
			group.Go(func() error {
				predictions[i] = s.predict(paths, instance, r.Clone(ctx))
				if size.Add(int64(len(predictions[i]))) > wire.MaxBodyBytes {
					return fault.Invalid("the predictions would be over %d MiB: send fewer instances", wire.MaxBodyBytes>>20)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return reply.JSON(wire.Object{"predictions": predictions})
	}
}

// predictionPaths has the routes that ask a model something, by path and by name: chatCompletions is /v1/chat/completions.
func predictionPaths() map[string]string {
	paths := map[string]string{}
	for _, route := range slices.Concat(generationRoutes(nil), embeddingRoutes()) {
		for _, path := range route.paths {
			if route.method != http.MethodPost {
				continue
			}
			words := strings.FieldsFunc(strings.TrimPrefix(path, "/v1"), func(r rune) bool { return strings.ContainsRune("/-_", r) })
			name := words[0]
			for _, word := range words[1:] {
				name += strings.ToUpper(word[:1]) + word[1:]
			}
			// OpenAI's route has the name where there are two.
			if paths[path] = path; paths[name] == "" || strings.HasPrefix(path, "/v1/") {
				paths[name] = path
			}
		}
	}
	return paths
}

// predict takes a copy of the request, for its key.
func (s *Server) predict(paths map[string]string, instance jsontext.Value, r *http.Request) jsontext.Value {
	failure := func(err error) jsontext.Value {
		body, _ := wire.Marshal(wire.LlamaError(wire.AsError(err)))
		return body
	}
	path, known := paths[gjson.GetBytes(instance, gjson.Escape("@requestFormat")).Str]
	if !known {
		return failure(fault.Invalid("an instance must be an object whose @requestFormat names a route, such as chatCompletions"))
	}
	body, err := sjson.SetBytes(instance, "stream", false)
	if err != nil {
		return failure(err)
	}
	r.URL.Path, r.URL.RawPath = s.options.Prefix+"/"+path, ""
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	answer := &buffered{header: http.Header{}}
	s.router.ServeHTTP(answer, r)
	if !strings.HasPrefix(answer.header.Get("Content-Type"), "application/json") {
		return failure(fault.Invalid("an instance cannot be streamed"))
	}
	return answer.Bytes()
}

// buffered keeps a reply's body. Its status is in that, if it is an error.
type buffered struct {
	bytes.Buffer
	header http.Header
}

func (b *buffered) Header() http.Header { return b.header }
func (*buffered) WriteHeader(int)       {}
