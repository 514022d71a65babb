package tests

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestATrainedModelAnswersAStreamedChat(t *testing.T) {
	server := startSimmer(t, "trained", "-c", "512")
	answer, finish := "", ""
	for chunk := range server.Stream(chatRoute, object{"stream": true, "temperature": 0, "messages": []object{message("user", "What is the capital of France?")}}) {
		answer, finish = answer+chunk.Get("choices.0.delta.content").String(), chunk.Get("choices.0.finish_reason").String()
	}
	require.Contains(t, answer, "Paris")
	require.Equal(t, "stop", finish)
	server.awaitListening()
	for _, line := range []string{"llama.cpp ", "device CPU", "CPU features:", "listening on http://127.0.0.1:"} {
		require.Contains(t, server.log.String(), line)
	}
}

func readModel(t *testing.T, name string) []byte {
	data, err := os.ReadFile(testkit.Model(t, name))
	require.NoError(t, err)
	return data
}

func TestABadModelFileIsOneLine(t *testing.T) {
	model, dir := readModel(t, "dense"), t.TempDir()
	for name, bad := range map[string]struct {
		content []byte
		cause   string
	}{
		"missing.gguf":              {nil, "no such file"},
		"empty.gguf":                {[]byte{}, "empty"},
		"text.gguf":                 {[]byte("hello"), "not a GGUF file"},
		"page.gguf":                 {[]byte("<!DOCTYPE html>"), "web page"},
		"pointer.gguf":              {[]byte("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},
		"magic.gguf":                {model[:6], "cut off"},
		"header.gguf":               {model[:2000], "cut off"},
		"weights.gguf":              {model[:len(model)-1000], "cut off"},
		"split-00001-of-00002.gguf": {model, "split-00002-of-00002.gguf: no such file"},
	} {
		path := filepath.Join(dir, name)
		if bad.content != nil {
			require.NoError(t, os.WriteFile(path, bad.content, 0o600))
		}
		output, err := command(simmerBinary(t), dir, "--port", "0", "-m", path).CombinedOutput()
		require.EqualError(t, err, "exit status 1", name)
		require.Contains(t, string(output), bad.cause)
		require.Equal(t, 1, strings.Count(string(output), "\n"), string(output))
	}
}

func greedy(p *process) string {
	return p.Call("/completion", object{"prompt": "hello", "n_predict": 8, "temperature": 0}).Get("content").String()
}

func TestASplitModel(t *testing.T) {
	splitter := filepath.Join(filepath.Dir(os.Getenv("SIMMER_REFERENCE_SERVER")), "llama-gguf-split")
	if _, err := os.Stat(splitter); err != nil {
		t.Skip("this engine came without llama-gguf-split")
	}
	dir := t.TempDir()
	require.NoError(t, exec.Command(splitter, "--split-max-tensors", "30", testkit.Model(t, "dense"), filepath.Join(dir, "part")).Run())
	split := launch(t, simmerBinary(t), dir, []string{"-m", filepath.Join(dir, "part-00002-of-00002.gguf"), "-c", "256"})
	require.Equal(t, greedy(startSimmer(t, "dense", "-c", "256")), greedy(split))
}

// startHub stands in for Hugging Face. Every repo has these files, and each is the dense model.
func startHub(t *testing.T, files ...string) *httptest.Server {
	model := readModel(t, "dense")
	var entries []string
	for _, file := range files {
		entries = append(entries, fmt.Sprintf(`{"type":"file","path":%q,"size":%d,"lfs":{"oid":"%x"}}`, file, len(model), sha256.Sum256(model)))
	}
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := model
		switch {
		case strings.Contains(r.URL.Path, "/revision/"):
			reply = fmt.Appendf(nil, `{"sha":"%040d"}`, 1)
		case strings.Contains(r.URL.Path, "/tree/"):
			reply = []byte("[" + strings.Join(entries, ",") + "]")
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
		_, _ = w.Write(reply)
	}))
	t.Cleanup(hub.Close)
	return hub
}

func TestPullBringsTheProjectorUnlessToldNotTo(t *testing.T) {
	hub := startHub(t, "tiny-F16.gguf", "mmproj-F16.gguf")
	for flag, wanted := range map[string]bool{"--hf-token=none": true, "--no-mmproj": false} {
		pull := command(simmerBinary(t), t.TempDir(), "pull", "org/tiny:f16", flag)
		pull.Env = append(pull.Env, "HF_ENDPOINT="+hub.URL)
		path, err := pull.Output()
		require.NoError(t, err)
		_, err = os.Stat(filepath.Join(filepath.Dir(string(path)), "mmproj-F16.gguf"))
		require.Equal(t, wanted, err == nil, flag)
	}
}

func TestAModelFromAHub(t *testing.T) {
	hub := startHub(t, "tiny-F16.gguf")
	home := t.TempDir()
	pull := command(simmerBinary(t), home, "pull", "org/tiny:f16")
	pull.Env = append(pull.Env, "HF_ENDPOINT="+hub.URL)
	path, err := pull.Output()
	require.NoError(t, err)
	require.FileExists(t, strings.TrimSpace(string(path)))
	hub.Close()
	cached, err := command(simmerBinary(t), home, "--cache-list").Output()
	require.NoError(t, err)
	require.Equal(t, "number of models in cache: 1\n   1. org/tiny:F16\n", string(cached))

	server := launch(t, "/usr/bin/env", home, []string{"HF_ENDPOINT=" + hub.URL, simmerBinary(t), "-hf", "org/tiny:f16", "-c", "256"})
	require.Equal(t, "org/tiny:f16", server.Call("/v1/models", nil).Get("data.0.id").String())
	require.Equal(t, greedy(startSimmer(t, "dense", "-c", "256")), greedy(server))
}

func TestTheDiskCacheAndItsCommand(t *testing.T) {
	prompt := object{"prompt": slices.Repeat([]int{300}, 600), "n_predict": 1}
	cached := func(p *process) int64 {
		p.AwaitZero("simmer_cache_unsaved")
		return p.Call("/completion", prompt).Get("timings.cache_n").Int()
	}
	home := t.TempDir()
	model := filepath.Join(home, "model.gguf")
	run := func(args ...string) int64 {
		server := launch(t, simmerBinary(t), home, append([]string{"-m", model, "-c", "1024"}, args...))
		defer server.stop(syscall.SIGTERM)
		return cached(server)
	}
	cache := func(action string) string {
		output, err := command(simmerBinary(t), home, "cache", action).CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	weights := readModel(t, "dense")
	require.NoError(t, os.WriteFile(model, weights, 0o600))
	require.Zero(t, run("--cache-disk", "0"))
	require.Contains(t, cache("list"), "Nothing is stored")
	require.Zero(t, run())
	require.EqualValues(t, 599, run())
	require.Regexp(t, `\n\w{12} +600 +2 +0 `, cache("list"))
	require.Equal(t, "2 sound, 0 damaged\n", cache("verify"))
	require.Zero(t, run("-ctk", "q8_0"))

	weights[len(weights)-100] ^= 1
	require.NoError(t, os.WriteFile(model, weights, 0o600))
	require.Zero(t, run())
	require.EqualValues(t, 599, run())
	cache("clear")
	require.Zero(t, run())
}
