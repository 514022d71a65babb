package bench

import (
	"context"
	"math"

	"github.com/tidwall/gjson"
)

// countLeast finds what a perfect cache would have prefilled: each prompt less its longest common prefix with an earlier one.
// It is called after the run, since tokenizing warms a server. It reports whether it had to estimate.
func (c *client) countLeast(ctx context.Context, sent []request, measured []exchange) (estimated bool) {
	prompts := make([][]int32, len(sent))
	for i := 0; i < len(sent) && !estimated; i++ {
		prompts[i] = c.tokenize(ctx, sent[i])
		estimated = len(prompts[i]) == 0
	}
	for i, r := range sent {
		if estimated {
			_, body := c.encode(r)
			prompts[i] = []rune(gjson.Get(body, "[tools,system,instructions,messages,input,prompt]").Raw)
		}
		known := 0
		for _, earlier := range prompts[:i] {
			known = max(known, commonPrefix(prompts[i], earlier))
		}
		if tokens := measured[i].Prompt; tokens != nil {
			fresh := 1 - float64(known)/float64(len(prompts[i]))
			measured[i].Least = new(max(1, int(math.Round(fresh*float64(*tokens)))))
		}
	}
	return estimated
}

// tokenize returns nothing if the server lacks llama-server's routes for it.
func (c *client) tokenize(ctx context.Context, r request) (tokens []int32) {
	route, body := c.encode(r)
	if route != chatRoute {
		return nil
	}
	rendered, err := c.call(ctx, "/apply-template", body)
	if err != nil {
		return nil
	}
	reply, _ := c.call(ctx, "/tokenize", with(with(`{"add_special":true}`, "model", c.model), "content", gjson.Get(rendered, "prompt").Str))
	gjson.Get(reply, "tokens").ForEach(func(_, token gjson.Result) bool {
		tokens = append(tokens, int32(token.Int()))
		return true
	})
	return tokens
}

func commonPrefix(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
