package server

import (
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func withSlotDir(dir string) func(*setup) { return func(s *setup) { s.SlotDir = dir } }

func file(name string) object { return object{"filename": name} }

func TestARestoredSlotIsWarm(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		dir := t.TempDir()
		first, second := serve(t, kind, withSlotDir(dir)), serve(t, kind, withSlotDir(dir))
		request := object{"prompt": testkit.Tokens(testkit.Rand(1), 400), "n_predict": 30, "n_probs": 20, "id_slot": 2}
		cold := first.Call("/completion", request)
		require.EqualValues(t, 2, cold.Get("id_slot").Int())
		first.Call("/completion", object{"prompt": "another conversation", "n_predict": 1, "id_slot": 1})
		require.EqualValues(t, 429, first.Call("/slots/2?action=save", file("a b.bin")).Get("n_saved").Int())

		require.EqualValues(t, 429, second.Call("/slots/0?action=restore", file("a b.bin")).Get("n_restored").Int())
		warm := second.Call("/completion", request)
		require.EqualValues(t, 1, warm.Get("timings.prompt_n").Int())
		const top = "completion_probabilities.0.top_logprobs"
		testkit.RequireSameLogprobs(t, cold.Get(top), warm.Get(top))
	})
}

func TestErasingASlotForgetsOnlyItsConversation(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind, withSlotDir(t.TempDir()))
		ask := func(slot int, messages ...object) (cached, prompt int64) {
			usage := c.Call(chatRoute, object{"messages": messages, "max_tokens": 4, "id_slot": slot}).Get("usage")
			c.AwaitIdle()
			return usage.Get("prompt_tokens_details.cached_tokens").Int(), usage.Get("prompt_tokens").Int()
		}
		system := message("system", c.Text(1, 700))
		long := []object{system, message("user", c.Text(2, 700)), message("assistant", "Yes"), message("user", c.Text(3, 700))}
		other := message("user", c.Text(4, 100))
		ask(1, system, other)
		ask(0, long[:2]...)
		_, length := ask(0, long...)
		require.Equal(t, length+3, c.Call("/slots/0?action=erase", object{}).Get("n_erased").Int())
		require.Zero(t, c.Call("/slots/0?action=erase", object{}).Get("n_erased").Int())

		cached, prompt := ask(1, system, other)
		require.Greater(t, cached, prompt-16)
		cached, _ = ask(0, long...)
		require.InDelta(t, 700, cached, 50)
	})
}

func TestErasingASlotAfterAShiftForgetsItsPrompt(t *testing.T) {
	c := serve(t, "dense", withSlotDir(t.TempDir()), func(s *setup) { s.ContextShift, s.context.Size = true, 256 })
	request := object{"prompt": testkit.Tokens(testkit.Rand(1), 250), "n_predict": 20, "id_slot": 0}
	c.Call("/completion", request)
	c.Call("/slots/0?action=erase", object{})
	require.Zero(t, c.Call("/completion", request).Get("timings.cache_n").Int())
}

func TestABadSlotFileIsRefusedAndTheSlotKept(t *testing.T) {
	dir := t.TempDir()
	c, other := serve(t, "dense", withSlotDir(dir)), serve(t, "swa", withSlotDir(dir))
	c.Call("/completion", object{"prompt": testkit.Tokens(testkit.Rand(1), 50), "n_predict": 1, "id_slot": 0})
	c.Call("/slots/0?action=save", file("good"))
	other.Call("/slots/0?action=save", file("other"))
	good, err := os.ReadFile(filepath.Join(dir, "good"))
	require.NoError(t, err)
	flipped := slices.Clone(good)
	flipped[20] ^= 1
	for name, data := range map[string]string{
		"flipped": string(flipped), "cut": string(good[:100]), "empty": "", "text": "some notes of mine", "later": "SIMS\x02\x00\x00\x00",
		"tokens": "qsgg\x02\x00\x00\x00\x01\x00\x00\x00\xff\xff\xff\x00", "count": "qsgg\x02\x00\x00\x00\xff\xff\xff\xff",
		"long": "qsgg\x02\x00\x00\x00\x00\x20\x00\x00" + string(make([]byte, 4<<13)),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	for name, cause := range map[string]string{
		"flipped": "checksum", "cut": "cut off", "empty": "cut off", "text": "not a saved slot", "later": "later Simmer", "other": "another model",
		"tokens": "another model", "count": "damaged", "long": "8192 tokens", "missing": "no such file",
		"../good": "Invalid filename", "/etc/hostname": "Invalid filename", "..": "Invalid filename", `..\good`: "Invalid filename", "": "Invalid filename", "a\x00": "Invalid filename",
	} {
		status, reply := c.Try("/slots/0?action=restore", file(name))
		require.Equal(t, http.StatusBadRequest, status, name)
		require.Contains(t, reply.Get("error.message").String(), cause)
	}
	c.Call("/slots/0?action=save", file("again"))
	again, err := os.ReadFile(filepath.Join(dir, "again"))
	require.NoError(t, err)
	require.Equal(t, good, again)
}

func TestSavingReplacesOnlyASavedSlot(t *testing.T) {
	dir := t.TempDir()
	c := serve(t, "dense", withSlotDir(dir))
	for content, want := range map[string]int{
		"some notes of mine": http.StatusBadRequest, "hi": http.StatusBadRequest,
		"": http.StatusOK, "SIMS damaged": http.StatusOK, string(llamaServersFile(t, 7, 8)): http.StatusOK,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "taken"), []byte(content), 0o600))
		status, _ := c.Try("/slots/0?action=save", file("taken"))
		require.Equal(t, want, status, content)
		after, err := os.ReadFile(filepath.Join(dir, "taken"))
		require.NoError(t, err)
		require.Equal(t, want != http.StatusOK, string(after) == content)
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	status, reply := c.Try("/slots/0?action=save", file("folder"))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply.Get("error.message").String(), "not a saved slot")
}

// llamaServersFile has a list of words, and then bytes that stand for the engine's state.
func llamaServersFile(t *testing.T, words ...int32) []byte {
	data, err := binary.Append([]byte("qsgg"), binary.LittleEndian, slices.Concat([]int32{4, int32(len(words))}, words))
	require.NoError(t, err)
	return append(data, "state that is never read"...)
}

func TestOnlyWholeTokensAreTakenFromLlamaServersFiles(t *testing.T) {
	dir := t.TempDir()
	c := serve(t, "dense", withSlotDir(dir))
	restore := func(data []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "slot"), data, 0o600))
		_, reply := c.Try("/slots/0?action=restore", file("slot"))
		return reply.Get("[n_restored,error.code,error.message]").Raw
	}
	packed := llamaServersFile(t, -1, 1, 3, 7, 8, 9, 0)
	require.Equal(t, "[3]", restore(packed))
	require.Equal(t, "[2]", restore(llamaServersFile(t, 7, 8)), "from before 1.0")
	require.Equal(t, "[1]", restore(llamaServersFile(t, -1, 1, 4, 7, -1, -1, 9, 1, 1, 4, 0)), "up to an image")
	require.Equal(t, "[0]", restore(llamaServersFile(t, -1, 1, 0, 0)))
	for cause, files := range map[string][][]byte{
		"cut off or damaged": {
			packed[:30], llamaServersFile(t, -1), llamaServersFile(t, -1, 1, 9, 7, 0), llamaServersFile(t, -1, 1, -5, 7, 0),
			llamaServersFile(t, -1, 1, 2, 7, 8), llamaServersFile(t, -1, 1, 1, 7, 0, 8, 0),
		},
		"later llama-server": {llamaServersFile(t, -1, 2, 1, 7, 0)},
		"out of place":       {llamaServersFile(t, -1, 1, 2, 7, -1, 0), llamaServersFile(t, -1, 1, 2, 7, 8, 1, 1, 4, 0)},
		"another model":      {llamaServersFile(t, -1, 1, 1, 99999, 0), llamaServersFile(t, -1, 1, 1, -7, 0)},
	} {
		for _, data := range files {
			require.Regexp(t, `^\[400,.*`+cause, restore(data))
		}
	}
}

func TestLlamaServersFileIsAnyKeysUntilOneSavesOverIt(t *testing.T) {
	dir := t.TempDir()
	one := serve(t, "dense", withSlotDir(dir), func(s *setup) { s.APIKeys = []string{"one", "two"} })
	two := one
	one.Headers, two.Headers = map[string]string{"X-Api-Key": "one"}, map[string]string{"X-Api-Key": "two"}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "slot"), llamaServersFile(t, -1, 1, 3, 7, 8, 9, 0), 0o600))
	cached := func(c testkit.Client) int64 {
		return c.Call("/completion", object{"prompt": []int{7, 8, 9, 10}, "n_predict": 1}).Get("timings.cache_n").Int()
	}
	one.Call("/slots/0?action=restore", file("slot"))
	require.EqualValues(t, []int64{3, 0}, []int64{cached(one), cached(two)})

	two.Call("/slots/0?action=restore", file("slot"))
	two.Call("/slots/0?action=save", file("slot"))
	status, _ := one.Try("/slots/0?action=restore", file("slot"))
	require.Equal(t, http.StatusForbidden, status)
}
