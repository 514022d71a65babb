package tests

import (
	"bytes"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// dialogue is a chat that grows by a turn with each request.
type dialogue struct {
	seed     uint64
	messages []object
}

func newDialogue(c testkit.Client, seed uint64, systemTokens int) *dialogue {
	return &dialogue{seed: seed << 8, messages: []object{message("system", c.Text(seed<<8, systemTokens))}}
}

// ask adds a question, and requires of its answer the log-probabilities of a cold run.
func (d *dialogue) ask(c testkit.Client, tokens int) (cachedShare float64, replica string) {
	d.seed++
	d.messages = append(d.messages, message("user", c.Text(d.seed, tokens)))
	request := object{"messages": d.messages, "max_tokens": 4, "temperature": 0, "logprobs": true, "top_logprobs": 20}
	response := c.Send(chatRoute, request)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.T, err)
	replica, reply := replicaOf(c.T, response), gjson.ParseBytes(body)

	const first = "choices.0.logprobs.content.0.top_logprobs"
	request["cache_prompt"] = false
	testkit.RequireSameLogprobs(c.T, c.Call(chatRoute, request).Get(first), reply.Get(first))
	d.messages = append(d.messages, message("assistant", reply.Get("choices.0.message.content").String()))
	return reply.Get("usage.prompt_tokens_details.cached_tokens").Float() / reply.Get("usage.prompt_tokens").Float(), replica
}

func (p *process) awaitUploads() {
	p.AwaitZero("simmer_idle_prefills_pending", "simmer_cache_unsaved")
}

const fromRemote = `simmer_cached_tokens_total{tier="remote"}`

func TestFleet(t *testing.T) {
	s := startStore(t)

	testkit.EachKind(t, func(t *testing.T, kind string) {
		replicas := map[string]*process{"replica1": s.replica(t, kind), "replica2": s.replica(t, kind)}
		client := startHAProxy(t, replicas["replica1"].URL, replicas["replica2"].URL).Client
		client.Headers = map[string]string{"x-session-id": kind}
		d := newDialogue(client, 1, 600)
		cached, home := d.ask(client, 100)
		require.Zero(t, cached, "the store has this conversation of another model at most")
		for range 2 {
			_, replica := d.ask(client, 100)
			require.Equal(t, home, replica)
		}
		replicas[home].awaitUploads()
		replicas[home].stop(syscall.SIGKILL)

		cached, other := d.ask(client, 10)
		t.Logf("%.1f%% cached on the other replica", 100*cached)
		require.NotEqual(t, home, other)
		require.Greater(t, cached, 0.95)
		require.Greater(t, replicas[other].Metric(fromRemote), 900)
		require.Equal(t, "remote", replicas[other].Call("/cache/requests", nil).Get("#(cached_tokens>0).tier").String())
		require.Zero(t, replicas[other].Metric("simmer_remote_errors_total"), replicas[other].log)
	})

	// resume has one server begin a conversation, and returns the share of its next turn that another has cached.
	resume := func(seed uint64, from *process, between func(), to testkit.Client) float64 {
		d := newDialogue(from.Client, seed, 1000)
		d.ask(from.Client, 10)
		from.awaitUploads()
		between()
		cached, _ := d.ask(to, 10)
		return cached
	}
	const opening = 0.05 // all conversations share the template's first tokens
	withKey := func(c testkit.Client, key string) testkit.Client {
		c.Headers = map[string]string{"Authorization": "Bearer " + key}
		return c
	}
	keyed := func(t *testing.T, args ...string) *process {
		p := s.replica(t, "dense", append(args, "--api-key", "ours,theirs")...)
		p.Client = withKey(p.Client, "ours")
		return p
	}
	first, nothing := keyed(t), func() {}

	// A new replica has no rates by which it might rather recompute.
	t.Log("Only the same key and layout share state.")
	require.Greater(t, resume(2, first, nothing, keyed(t, "--cache-disk", "0").Client), 0.9)
	require.Less(t, resume(3, first, nothing, withKey(keyed(t).Client, "theirs")), opening)
	require.Less(t, resume(4, first, nothing, keyed(t, "-ctk", "q8_0").Client), opening)

	t.Log("Damage is recomputed.")
	second := keyed(t)
	require.Less(t, resume(5, first, func() { s.flipBits(t) }, second.Client), opening)
	require.Contains(t, second.log.String(), "wrong checksum")

	t.Log("A store that hangs is given up on, and used again when it is back.")
	second = keyed(t)
	signal := func(signal syscall.Signal) { require.NoError(t, s.command.Process.Signal(signal)) }
	require.Less(t, resume(6, first, func() { signal(syscall.SIGSTOP) }, second.Client), opening)
	require.Contains(t, second.log.String(), "too slow")
	signal(syscall.SIGCONT)
	require.Eventually(t, func() bool { return strings.Count(second.log.String(), "the remote cache is on") > 1 }, time.Minute, 10*time.Millisecond)
	require.Greater(t, resume(7, second, nothing, keyed(t).Client), 0.9)

	t.Log("Without the store requests succeed, and the local tiers work.")
	s.stop(syscall.SIGKILL)
	client := withKey(startHAProxy(t, first.URL, second.URL).Client, "ours")
	d := newDialogue(client, 8, 600)
	d.ask(client, 10)
	cached, _ := d.ask(client, 10)
	require.Greater(t, cached, 0.9)
	first.stop(syscall.SIGTERM)
	require.Zero(t, first.command.ProcessState.ExitCode(), first.log)
}

// flipBits changes one bit in the state of every item.
func (s store) flipBits(t *testing.T) {
	for listed := range s.s3.ListObjects(t.Context(), storeBucket, minio.ListObjectsOptions{Prefix: "fleet/v1/items/"}) {
		require.NoError(t, listed.Err)
		object, err := s.s3.GetObject(t.Context(), storeBucket, listed.Key, minio.GetObjectOptions{})
		require.NoError(t, err)
		data, err := io.ReadAll(object)
		require.NoError(t, err)
		data[len(data)-100] ^= 1
		_, err = s.s3.PutObject(t.Context(), storeBucket, listed.Key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		require.NoError(t, err)
	}
}
