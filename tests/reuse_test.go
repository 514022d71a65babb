package tests

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestChunksAreReusedFromTheDiskAsFromThePool(t *testing.T) {
	for _, model := range []string{"swa", "yarn", "qwen35"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			flags := []string{"-t", "1", "-c", "4096", "--cache-reuse", "64", "--no-idle-prefill"}
			staying, restarting := startSimmer(t, model, flags...), startSimmer(t, model, flags...)
			var history []object
			for turn := range 5 {
				if turn == 3 {
					history[0] = message("user", "[trimmed]")
				}
				history = append(history, message("user", staying.Text(uint64(turn), 150)))
				system := message("system", fmt.Sprintf("It is 9:%02d.\n%s", 7*turn, staying.Text(100, 900)))
				request := object{"messages": slices.Concat([]object{system}, history), "max_tokens": 1, "logprobs": true, "top_logprobs": 20}
				history = append(history, message("assistant", "Yes."))

				const first = "choices.0.logprobs.content.0.top_logprobs"
				testkit.RequireSameLogprobs(t, staying.Call(chatRoute, request).Get(first), restarting.Call(chatRoute, request).Get(first))
				if entry := restarting.Call("/cache/requests", nil).Get("0"); turn > 0 {
					require.JSONEq(t, `["append","disk",true]`, entry.Get("[cause,tier,approximate]").Raw, entry.Raw)
					require.Less(t, entry.Get("fresh_tokens").Int(), int64(150+64+2*50), entry.Raw)
				}
				restarting = restarting.restart(syscall.SIGTERM)
			}
		})
	}
}
