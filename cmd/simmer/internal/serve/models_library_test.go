package serve

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/flags"
	"simmer/internal/testkit"
	"simmer/server"
)

const downloadable = "org/repo:Q8_0"

// managed is a server with a preset file, beside a hub that has one model.
type managed struct {
	testkit.Client
	presets, hubCache string
	// stall has the hub send half of the file, and then nothing.
	stall atomic.Bool
	// otherFile is the name under which the hub lists the weights a second time.
	otherFile atomic.Value
	events    *bufio.Scanner
}

func serveManaged(t *testing.T, flagArgs ...string) *managed {
	m := &managed{presets: filepath.Join(t.TempDir(), "presets.ini"), hubCache: t.TempDir()}
	m.otherFile.Store("README.md")
	hub := httptest.NewServer(m.hub(t))
	t.Cleanup(hub.Close)
	t.Setenv("MODEL_ENDPOINT", hub.URL)
	t.Setenv("LLAMA_CACHE", m.hubCache)
	t.Setenv("HF_TOKEN", "none")
	m.T = t
	m.writePresets("[a]\n[b]\n")

	args := append(flagArgs, "--models-preset", m.presets, "-t", "1", "-c", "256", "--cache-dir", t.TempDir())
	c, err := flags.Parse(args, os.Getenv)
	require.NoError(t, err)
	models, err := configureModels(c, args)
	require.NoError(t, err)
	handler := server.New(c.Server)
	require.NoError(t, offerModels(t.Context(), handler, c, args, models))
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		require.NoError(t, handler.Close(context.Background()))
		web.Close()
	})
	m.URL = web.URL
	events := m.Send("/models/sse", nil)
	t.Cleanup(func() { _ = events.Body.Close() })
	m.events = bufio.NewScanner(events.Body)
	return m
}

func (m *managed) hub(t *testing.T) http.Handler {
	weights, err := os.ReadFile(testkit.Model(t, "dense"))
	require.NoError(t, err)
	commit, routes := strings.Repeat("a", 40), http.NewServeMux()
	routes.HandleFunc("/api/models/org/repo/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"sha": %q}`, commit)
	})
	routes.HandleFunc("/api/models/org/repo/tree/"+commit, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `[{"type": "file", "path": "m-Q8_0.gguf", "size": %d, "lfs": {"oid": "%x"}},
			{"type": "file", "path": %q, "size": %[1]d, "lfs": {"oid": "%[2]x"}}]`, len(weights), sha256.Sum256(weights), m.otherFile.Load())
	})
	routes.HandleFunc("/org/repo/resolve/", func(w http.ResponseWriter, r *http.Request) {
		if !m.stall.Load() {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
			return
		}
		_, _ = w.Write(weights[:len(weights)/2])
		<-r.Context().Done()
	})
	return routes
}

// writePresets gives each section the dense model.
func (m *managed) writePresets(sections string) {
	sections = strings.ReplaceAll(sections, "]\n", "]\nm = "+testkit.Model(m.T, "dense")+"\n")
	require.NoError(m.T, os.WriteFile(m.presets, []byte(sections), 0o600))
}

func (m *managed) statuses(query string) string {
	var statuses []string
	for _, model := range m.Call("/models"+query, nil).Get("data").Array() {
		statuses = append(statuses, model.Get("id").Str+"="+model.Get("status.value").Str)
	}
	return strings.Join(statuses, " ")
}

// await passes over other events, and returns the data of this one.
func (m *managed) await(model, event string) gjson.Result {
	for m.events.Scan() {
		if got := gjson.Parse(strings.TrimPrefix(m.events.Text(), "data: ")); got.Get("model").Str == model && got.Get("event").Str == event {
			return got.Get("data")
		}
	}
	require.FailNow(m.T, "the events ended before "+event)
	return gjson.Result{}
}

func (m *managed) generate(model string) {
	m.Call("/completion", testkit.Object{"model": model, "prompt": "hello", "n_predict": 2})
}

func (m *managed) blobs() []string {
	blobs, err := filepath.Glob(filepath.Join(m.hubCache, "*/blobs/*"))
	require.NoError(m.T, err)
	return blobs
}

func TestAReloadChangesOnlyTheModelsThatChanged(t *testing.T) {
	m := serveManaged(t)
	m.generate("a")
	m.generate("b")
	require.Equal(t, "loading", m.await("a", "status_change").Get("status").Str)
	require.Equal(t, `["loaded","a"]`, m.await("a", "status_change").Get("[status,info.id]").Raw)

	m.writePresets("[a]\n[b]\nnp = 3\n[c]\nalias = x/y\n")
	require.Equal(t, "a=loaded b=loaded", m.statuses(""))
	require.Equal(t, "a=loaded b=unloaded c=unloaded", m.statuses("?reload=1"))
	require.EqualValues(t, 3, m.Call("/props?model=b", nil).Get("total_slots").Int())
	require.Equal(t, `["c","preset",false]`, m.Call("/v1/models/x/y", nil).Get("[id,source,can_remove]").Raw)

	m.writePresets("[a]\nctx-sise = 1\n")
	status, reply := m.Try("/models?reload=1", nil)
	require.Equal(t, http.StatusInternalServerError, status)
	require.Contains(t, reply.Get("error.message").Str, "--ctx-size")
	require.Equal(t, "a=loaded b=loaded c=unloaded", m.statuses(""))

	m.writePresets("[c]\n")
	require.Equal(t, "c=unloaded", m.statuses("?reload=1"))
	m.await("a", "model_remove")
	status, _ = m.Try("/v1/models/a", nil)
	require.Equal(t, http.StatusNotFound, status)
	require.Equal(t, 4, m.Metric("llamacpp:tokens_predicted_total"))
}

func TestAModelIsDownloadedPausedServedAndDeleted(t *testing.T) {
	m, named := serveManaged(t), testkit.Object{"model": downloadable}
	refuses := func(body testkit.Object, cause string) {
		t.Helper()
		status, reply := m.Try("/models", body)
		require.Equal(t, http.StatusBadRequest, status)
		require.Contains(t, reply.Get("error.message").Str, cause)
	}
	refuses(testkit.Object{"model": "org/repo:Q2_K"}, "the repo has Q8_0")
	refuses(testkit.Object{"model": "../etc"}, "not a Hugging Face model")
	refuses(testkit.Object{"model": downloadable, "sidecars": []string{"lora"}}, "sidecars")

	m.stall.Store(true)
	m.Call("/models", named)
	refuses(named, "already downloading")
	require.Equal(t, "a=unloaded b=unloaded "+downloadable+"=downloading", m.statuses(""))
	status, _ := m.Delete("/models?model=" + downloadable)
	require.Equal(t, http.StatusOK, status)
	require.True(t, m.await(downloadable, "download_failed").Get("stopped").Bool())
	require.Empty(t, m.blobs())

	m.Call("/models", named)
	m.Call("/models/unload", named)
	require.Equal(t, "a=unloaded b=unloaded "+downloadable+"=incomplete", m.statuses(""))
	m.stall.Store(false)
	m.Call("/models", named)
	require.Positive(t, m.await(downloadable, "download_progress").Get("*.done").Int())
	m.await(downloadable, "download_finished")
	m.generate(downloadable)
	refuses(named, "unload it first")

	for name, want := range map[string]int{"a": http.StatusBadRequest, "org/repo": http.StatusNotFound, downloadable: http.StatusOK} {
		status, _ := m.Delete("/models?model=" + name)
		require.Equal(t, want, status, name)
	}
	require.Equal(t, "a=unloaded b=unloaded", m.statuses(""))
	require.Empty(t, m.blobs())
}

func TestADraftHeadIsDownloadedAndDeleted(t *testing.T) {
	m := serveManaged(t)
	m.otherFile.Store("mtp-m-Q8_0.gguf")
	listed := func() string { return m.Call("/v1/models/"+downloadable, nil).Get("sidecars").Raw }
	download := func(body testkit.Object) string {
		body["model"] = downloadable
		m.Call("/models", body)
		m.await(downloadable, "download_finished")
		return listed()
	}
	require.Equal(t, `[]`, download(testkit.Object{"sidecars": []string{}}))
	require.Equal(t, `[]`, download(testkit.Object{"sidecars": []string{"mmproj", "eagle3"}}))
	require.Equal(t, `["mtp"]`, download(testkit.Object{"sidecars": []string{"dflash", "mtp"}}))
	status, _ := m.Delete("/models?sidecar=mtp&model=" + downloadable)
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, `[]`, listed())
	require.Equal(t, `["mtp"]`, download(testkit.Object{}))
}

func TestStrangersCannotChangeTheModels(t *testing.T) {
	open := serveManaged(t)
	open.Headers = map[string]string{"Origin": "https://elsewhere.example"}
	for want, m := range map[int]*managed{http.StatusForbidden: open, http.StatusUnauthorized: serveManaged(t, "--api-key", "key")} {
		posted, _ := m.Try("/models", testkit.Object{"model": downloadable})
		deleted, _ := m.Delete("/models?model=a")
		reloaded, _ := m.Try("/models?reload=1", nil)
		require.Equal(t, []int{want, want, want}, []int{posted, deleted, reloaded})
		require.Equal(t, "a=unloaded b=unloaded", m.statuses(""))
	}
}

func TestADeleteSparesThePartialFilesThatItDoesNotName(t *testing.T) {
	m := serveManaged(t)
	m.stall.Store(true)
	m.Call("/models", testkit.Object{"model": downloadable})
	status, _ := m.Delete("/models?sidecar=mmproj&model=" + downloadable)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, m.statuses(""), downloadable+"=downloading")
	require.Len(t, m.blobs(), 1)

	other := filepath.Join(filepath.Dir(m.blobs()[0]), strings.Repeat("b", 64)+".incomplete")
	require.NoError(t, os.WriteFile(other, []byte("another quant"), 0o600))
	status, _ = m.Delete("/models?model=" + downloadable)
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, []string{other}, m.blobs())
}

func TestAPartialProjectorStaysUntilItsLastDownloadIsCancelled(t *testing.T) {
	p := partials{blobs: map[string][]string{"q4": {"four", "projector"}, "q8": {"projector"}}}
	require.Equal(t, []string{"four"}, p.forget("q4"))
	require.Equal(t, []string{"projector"}, p.forget("q8"))
}

func TestAForeignPageNeitherReloadsNorPauses(t *testing.T) {
	m, named := serveManaged(t), testkit.Object{"model": downloadable}
	m.stall.Store(true)
	m.Call("/models", named)
	for name, value := range map[string]string{"Origin": "http://elsewhere.example", "Referer": "http://elsewhere.example/", "Accept": "image/avif,*/*"} {
		m.Headers = map[string]string{name: value}
		reloaded, _ := m.Try("/models?reload=1", nil)
		paused, _ := m.Try("/models/unload", named)
		require.Equal(t, []int{http.StatusForbidden, http.StatusForbidden}, []int{reloaded, paused}, name)
	}
	m.Headers = map[string]string{"Referer": m.URL + "/"}
	require.Contains(t, m.statuses("?reload=1"), downloadable+"=downloading")
}

func TestAReloadOutlivesAnEditOfTheKeyFile(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(keys, []byte("one\n"), 0o600))
	m := serveManaged(t, "--api-key-file", keys)
	m.Headers = map[string]string{"X-Api-Key": "one"}
	require.NoError(t, os.WriteFile(keys, []byte("one\ntwo\n"), 0o600))
	require.Equal(t, "a=unloaded b=unloaded", m.statuses("?reload=1"))
}

func TestTheInputsOfARequestShareOneBudgetOfImageBytes(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "a.png")
	require.NoError(t, os.WriteFile(file, testkit.PNG(t, 1, 32, 32), 0o600))
	require.NoError(t, os.Truncate(file, 32<<20)) // a decoder passes over what follows the image
	m := serveManaged(t, "--mmproj", testkit.Model(t, "projector"), "--media-path", dir, "--embeddings", "--pooling", "last")
	input := testkit.Object{"content": []testkit.Object{
		{"type": "image_url", "image_url": testkit.Object{"url": "file://a.png"}}, {"type": "text", "text": "hello"},
	}}
	for path, field := range map[string]string{"/completion": "prompt", "/v1/embeddings": "input"} {
		status, reply := m.Try(path, testkit.Object{"model": "a", "n_predict": 1, field: slices.Repeat([]testkit.Object{input}, 9)})
		require.Equal(t, http.StatusBadRequest, status, path)
		require.Contains(t, reply.Get("error.message").Str, "those of a request 256 MiB", path)
	}
}
