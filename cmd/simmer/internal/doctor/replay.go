package doctor

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
	"simmer/server"
)

// replayRequests sends requests, in order, to a server in this process that has a perfect cache and computes nothing.
func replayRequests(ctx context.Context, m server.Model, requests []Request) (cacheReport, error) {
	s := server.New(server.Options{Log: slog.New(slog.DiscardHandler)})
	if err := s.SetDryRun(m); err != nil {
		return cacheReport{}, err
	}
	defer s.Wait()
	report := cacheReport{places: map[int]string{}}
	for _, r := range requests {
		if err := ctx.Err(); err != nil {
			return cacheReport{}, err
		}
		if r.problem == "" {
			reply := call(ctx, s, http.MethodPost, r.route, r.body)
			// The log is bounded, so it is read after every request.
			added, err := entriesAfter(ctx, s, len(report.entries))
			if err != nil {
				return cacheReport{}, fmt.Errorf("%s: %w", r.place, err)
			}
			for _, e := range added {
				report.entries, report.places[e.ID] = append(report.entries, e), r.place
			}
			if len(added) == 0 {
				r.problem = refusalIn(reply)
			}
		}
		if r.problem != "" {
			report.skipped = append(report.skipped, r)
		}
	}
	if len(report.entries) == 0 {
		return cacheReport{}, fmt.Errorf("no request could be analysed:\n%s", listProblems(report.skipped))
	}
	return report, nil
}

func call(ctx context.Context, s http.Handler, method, path, body string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body)))
	return reply
}

func refusalIn(reply *httptest.ResponseRecorder) string {
	return describeRefusal(reply.Code, api.ErrorMessage(gjson.ParseBytes(reply.Body.Bytes())))
}

// entriesAfter returns the entries that follow an id, oldest first. Ids count from 1.
func entriesAfter(ctx context.Context, s http.Handler, id int) (entries []entry, err error) {
	reply := call(ctx, s, http.MethodGet, logPath, "")
	if reply.Code != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", logPath, refusalIn(reply))
	}
	gjson.ParseBytes(reply.Body.Bytes()).ForEach(func(_, value gjson.Result) bool {
		var e entry
		if err = json.Unmarshal([]byte(value.Raw), &e); err != nil || e.ID <= id {
			return false
		}
		entries = append(entries, e)
		return true
	})
	slices.Reverse(entries)
	return entries, err
}
