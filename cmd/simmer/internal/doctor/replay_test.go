package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server"
)

func replay(t *testing.T, lines ...string) cacheReport {
	t.Helper()
	model, err := llama.Load(testkit.Model(t, "dense"), llama.ModelOptions{VocabOnly: true})
	require.NoError(t, err)
	defer model.Close()
	requests, err := ReadRequests([]byte(strings.Join(lines, "\n")))
	require.NoError(t, err)
	report, err := replayRequests(t.Context(), server.Model{Model: model, Sampling: llama.DefaultSampling()}, requests)
	require.NoError(t, err)
	return report
}

func TestEveryProtocolIsReplayed(t *testing.T) {
	const question, followUp = `{"role":"user","content":"Hello"}`, `,{"role":"assistant","content":"Hi"},{"role":"user","content":"More"}`
	report := replay(t,
		`{"messages":[{"role":"system","content":"Be brief."},`+question+`]}`,
		`{"stream":true,"max_tokens":9,"system":"Be brief.","messages":[`+question+followUp+`]}`,
		`{"url":"/v1/responses","body":{"stream":true,"instructions":"Be brief.","input":[`+question+followUp+followUp+`]}}`,
		`{"prompt":"Once upon a time"}`,
	)
	var causes []string
	for _, e := range report.entries {
		causes = append(causes, e.Cause)
	}
	require.Equal(t, []string{"new", "append", "append", "new"}, causes)
	require.Regexp(t, `^4 requests, .* 0 tokens lost\nNothing broke the cache.\n$`, report.String())
}

func TestKeyOrderSurvivesAndRefusalsAreNamed(t *testing.T) {
	withSchema := func(properties string) string {
		return `{"messages":[{"role":"user","content":"Hello"}],"tools":[{"type":"function","function":{"name":"f","parameters":{"type":"object","properties":{` + properties + `}}}}]}`
	}
	text := replay(t,
		withSchema(`"a":{"type":"string"},"b":{"type":"number"}`),
		`{"messages":"Hello","stream":true}`,
		`{"input":"a","previous_response_id":"resp_1"}`,
		`{"input":"b","previous_response_id":"resp_2"}`,
		withSchema(`"b":{"type":"number"},"a":{"type":"string"}`),
	).String()
	require.Contains(t, text, "1. tools_reordered: 1 request")
	require.Contains(t, text, "line 5 against line 1")
	require.Contains(t, text, "; 3 not analysed\n")
	require.Contains(t, text, "Not analysed:\n   line 2: messages must be an array\n   line 3, line 4: previous_response_id cannot be resolved")
}

func TestAFileLongerThanTheLog(t *testing.T) {
	var lines []string
	for i := range 1010 {
		lines = append(lines, fmt.Sprintf(`{"prompt":"Once upon a time","cache_prompt":%t}`, i != 1))
	}
	text := replay(t, lines...).String()
	require.Contains(t, text, "1,010 requests")
	require.Contains(t, text, "1. disabled: 1 request")
	require.Contains(t, text, "worst   line 2:")
}
