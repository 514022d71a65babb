package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

const password = " my password is hunter2-Zq9xv7 and "

// secretChats are two chats with one system prompt. The first has the password.
type secretChats struct {
	private, other object
	// stored is the password as headers and pages spell it.
	stored []byte
}

func newSecretChats(c testkit.Client) secretChats {
	system := message("system", c.Text(1, 700))
	chat := func(slot int, text string) object {
		return object{
			"messages": []object{system, message("user", text)}, "id_slot": slot,
			"max_tokens": 4, "temperature": 0, "logprobs": true, "top_logprobs": 20,
		}
	}
	tokens := c.Tokenize(password)
	list, err := json.Marshal(tokens[2 : len(tokens)-2])
	require.NoError(c.T, err)
	return secretChats{chat(0, "Note:"+password+c.Text(2, 600)), chat(1, c.Text(3, 600)), bytes.Trim(list, "[]")}
}

// cachedOf requires the answer of a cold run, and returns how many tokens were cached and how many were not.
func cachedOf(p *process, request object) (cached, fresh int64) {
	const first = "choices.0.logprobs.content.0.top_logprobs"
	cold := p.Call(chatRoute, with(request, object{"cache_prompt": false, "id_slot": 3}))
	reply := p.Call(chatRoute, request)
	testkit.RequireSameLogprobs(p.T, cold.Get(first), reply.Get(first))
	p.awaitUploads()
	cached = reply.Get("usage.prompt_tokens_details.cached_tokens").Int()
	return cached, reply.Get("usage.prompt_tokens").Int() - cached
}

func erase(p *process, slot int) int64 {
	return p.Call(fmt.Sprintf("/slots/%d?action=erase", slot), object{}).Get("n_erased").Int()
}

func filesWith(t *testing.T, dir string, text []byte) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, file fs.DirEntry, err error) error {
		// The server may rename a file meanwhile, or remove an empty folder.
		if path != dir && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && !file.IsDir() {
			if data, _ := os.ReadFile(path); bytes.Contains(data, text) {
				paths = append(paths, path)
			}
		}
		return err
	}))
	return paths
}

func startErasable(t *testing.T, kind string, flags ...string) (p *process, cacheDir string) {
	cacheDir = t.TempDir()
	return startSimmer(t, kind, append(flags, "-t", "1", "-c", "8192", "--slot-save-path", t.TempDir(), "--cache-dir", cacheDir)...), cacheDir
}

func TestEraseLeavesNoTextAndKeepsOthersWarm(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		p, dir := startErasable(t, kind)
		chats := newSecretChats(p.Client)
		cachedOf(p, chats.private)
		cachedOf(p, chats.other)
		require.NotEmpty(t, filesWith(t, dir, chats.stored))
		require.Positive(t, erase(p, 0))
		require.Empty(t, filesWith(t, dir, chats.stored))

		p = p.restart(syscall.SIGTERM)
		require.Empty(t, filesWith(t, dir, chats.stored))
		_, fresh := cachedOf(p, chats.other)
		require.Less(t, fresh, int64(32))
		cached, _ := cachedOf(p, chats.private)
		require.InDelta(t, 700, cached, 30, "the system prompt")

		erase(p, 0)
		erase(p, 1)
		require.Empty(t, filesWith(t, dir, []byte(`"tokens":[`)))
		cached, _ = cachedOf(p, chats.private)
		require.Zero(t, cached)
	})
}

func TestEraseAfterARestart(t *testing.T) {
	p, dir := startErasable(t, "dense")
	require.Zero(t, erase(p, 0), "a fresh server")
	chats := newSecretChats(p.Client)
	cachedOf(p, chats.private)
	cachedOf(p, chats.other)
	// Another layout has its own copy.
	p.args = append(p.args, "-ctk", "f32")
	p = p.restart(syscall.SIGKILL)
	require.Greater(t, erase(p, 0), int64(1300))
	require.Empty(t, filesWith(t, dir, chats.stored))

	p.args = p.args[:len(p.args)-2]
	p = p.restart(syscall.SIGTERM)
	require.Zero(t, erase(p, 0))
	cached, _ := cachedOf(p, chats.other)
	require.GreaterOrEqual(t, cached, int64(512))
}

func TestAChatThatGoesOnAfterARestartIsErasedWhole(t *testing.T) {
	p, dir := startErasable(t, "dense")
	chats := newSecretChats(p.Client)
	cachedOf(p, chats.private)
	p = p.restart(syscall.SIGTERM)
	question := chats.private["messages"].([]object)[1]
	cachedOf(p, with(chats.private, object{
		"messages": []object{message("system", "It is 9:01."), question, message("assistant", "Noted"), message("user", "Thanks")},
	}))
	erase(p, 0)
	require.Empty(t, filesWith(t, dir, chats.stored))
}

func TestWhatASlotHoldsIsStoredOnlyWhereItsPromptIs(t *testing.T) {
	p, dir := startErasable(t, "dense", "--cache-disk", "0")
	chats := newSecretChats(p.Client)
	cachedOf(p, chats.private)
	require.Empty(t, filesWith(t, dir, nil))
	require.Empty(t, filesWith(t, p.home, chats.stored))

	p, dir = startErasable(t, "dense")
	cachedOf(p, chats.other)
	p.Call(chatRoute, with(chats.private, object{"cache_prompt": false}))
	require.Empty(t, filesWith(t, dir, chats.stored))

	cachedOf(p, chats.private)
	p.stop(syscall.SIGTERM)
	require.NoError(t, command(simmerBinary(t), p.home, "cache", "clear", "--cache-dir", dir).Run())
	require.Empty(t, filesWith(t, dir, chats.stored))
}

func TestEraseReachesARealStore(t *testing.T) {
	s := startStore(t)
	objectsWith := func(text []byte) (keys []string) {
		for listed := range s.s3.ListObjectsIter(t.Context(), storeBucket, minio.ListObjectsOptions{Prefix: "fleet/", Recursive: true}) {
			require.NoError(t, listed.Err)
			body, err := s.s3.GetObject(t.Context(), storeBucket, listed.Key, minio.GetObjectOptions{})
			require.NoError(t, err)
			var data bytes.Buffer
			_, err = data.ReadFrom(body)
			require.NoError(t, err)
			if bytes.Contains(data.Bytes(), text) {
				keys = append(keys, listed.Key)
			}
		}
		return keys
	}
	p := s.replica(t, "dense", "--slot-save-path", t.TempDir())
	chats := newSecretChats(p.Client)
	cachedOf(p, chats.private)
	cachedOf(p, chats.other)
	require.Contains(t, strings.Join(objectsWith(chats.stored), " "), "/index/")
	erase(p, 0)
	p.awaitUploads()
	require.Empty(t, objectsWith(chats.stored))
	_, fresh := cachedOf(s.replica(t, "dense"), chats.other)
	require.Less(t, fresh, int64(32))

	s.stop(syscall.SIGKILL)
	status, reply := p.Try("/slots/1?action=erase", object{})
	require.Equal(t, http.StatusInternalServerError, status)
	require.Contains(t, reply.Get("error.message").String(), "the remote cache")
}

func TestEraseReachesTheOldTextThatChunksWereReusedFrom(t *testing.T) {
	ways := map[string]func(*process){
		"by slot": func(p *process) { erase(p, 0) },
		"by its id": func(p *process) {
			listed := p.Call("/cache/conversations", nil).Get("conversations.#.id").Array()
			require.Len(p.T, listed, 1)
			status, reply := p.Delete("/cache/conversations/" + listed[0].Str)
			require.Equal(p.T, http.StatusOK, status, reply)
		},
	}
	for name, eraseIt := range ways {
		t.Run(name, func(t *testing.T) {
			p, dir := startErasable(t, "hybrid", "--cache-reuse", "32")
			stored, history := newSecretChats(p.Client).stored, []object{message("user", "Hello")}
			for turn := range 4 {
				history = append(history, message("assistant", "Yes."), message("user", p.Text(uint64(turn), 100)+password+p.Text(9, 100)))
				system := message("system", fmt.Sprintf("It is 9:0%d.\n%s", turn, p.Text(100, 700)))
				p.Call("/v1/responses", object{"input": append([]object{system}, history...), "id_slot": 0, "max_output_tokens": 16})
				p.awaitUploads()
			}
			require.True(t, p.Call("/cache/requests", nil).Get("0.approximate").Bool())
			require.NotEmpty(t, filesWith(t, dir, stored))
			eraseIt(p)
			p.stop(syscall.SIGTERM)
			require.Empty(t, filesWith(t, dir, stored))
			require.Empty(t, filesWith(t, dir, []byte("hunter2")))
		})
	}
}
