package flags

import (
	"errors"
	"strings"
	"sync"
)

// A refusal is the reason why a flag that would change results cannot be honoured.
type refusal string

func (r refusal) Error() string { return string(r) }

func isRefusal(err error) bool { return errors.As(err, new(refusal)) }

// unbuilt holds the rest of llama-server's flags, by the notice or the refusal that they get.
// A line has a flag's names, then the name of its value if it takes one, then its variables.
var unbuilt = []struct {
	reason error
	lines  string
}{
	{notice("the length of a draft follows from what it is measured to gain"), `
		--spec-draft-p-split --draft-p-split X LLAMA_ARG_SPEC_DRAFT_P_SPLIT
		--spec-ngram-mod-n-min N
		--spec-ngram-mod-n-max N
		--spec-ngram-mod-n-match N
		--spec-ngram-simple-size-n N
		--spec-ngram-simple-size-m N
		--spec-ngram-simple-min-hits N
		--spec-ngram-map-k-size-n N
		--spec-ngram-map-k-size-m N
		--spec-ngram-map-k-min-hits N
		--spec-ngram-map-k4v-size-n N
		--spec-ngram-map-k4v-size-m N
		--spec-ngram-map-k4v-min-hits N
		--spec-ngram-size-n N
		--spec-ngram-size-m N
		--spec-ngram-min-hits N`},
	{notice("n-grams come from the conversation alone"), `
		-lcs --lookup-cache-static FILE
		-lcd --lookup-cache-dynamic FILE`},
	{notice("checkpoints go at message boundaries, within --cache-ram"), `
		-ctxcp --ctx-checkpoints --swa-checkpoints N LLAMA_ARG_CTX_CHECKPOINTS
		-cpent --checkpoint-every-n-tokens N LLAMA_ARG_CHECKPOINT_EVERY_NT`},
	{notice("the cache finds the longest prefix wherever it is, and moves idle slots out by itself"), `
		-sps --slot-prompt-similarity X
		--cache-idle-slots | --no-cache-idle-slots LLAMA_ARG_CACHE_IDLE_SLOTS`},
	{notice("the slots share one pool, and --kv-unified-per-slot limits what a request may take of it"), `
		-kvu --kv-unified | -no-kvu --no-kv-unified LLAMA_ARG_KV_UNIFIED`},
	{notice("a draft is always the model's likeliest tokens, which changes no reply"), `
		--spec-draft-sampling MODE LLAMA_ARG_SPEC_DRAFT_SAMPLING`},
	{notice("images are encoded one at a time"), `
		--mtmd-batch-max-tokens N LLAMA_ARG_MTMD_BATCH_MAX_TOKENS`},
	{notice("prompts are never logged: /apply-template shows one, and /cache where two differ"), `
		--log-prompts-dir DIR`},
	{notice("llama.cpp no longer defragments"), `
		-dt --defrag-thold X LLAMA_ARG_DEFRAG_THOLD`},
	{notice("batching is always continuous"), `
		-cb --cont-batching | -nocb --no-cont-batching LLAMA_ARG_CONT_BATCHING`},
	{notice("sampling always runs on the CPU"), `
		-bs --backend-sampling LLAMA_ARG_BACKEND_SAMPLING
		--spec-draft-backend-sampling | --no-spec-draft-backend-sampling LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING`},
	{notice("replies always have timings"), `
		--perf | --no-perf LLAMA_ARG_PERF`},
	{notice("each connection has its own goroutine"), `
		--threads-http N LLAMA_ARG_THREADS_HTTP`},
	{notice("the chat page has no settings"), `
		--ui-config --webui-config JSON LLAMA_ARG_UI_CONFIG LLAMA_ARG_WEBUI_CONFIG
		--ui-config-file --webui-config-file FILE LLAMA_ARG_UI_CONFIG_FILE LLAMA_ARG_WEBUI_CONFIG_FILE`},
	{refusal("the server runs no tools and proxies no MCP server: clients do that"), `
		--tools NAMES LLAMA_ARG_TOOLS
		--tools-runtime RUNTIME LLAMA_ARG_TOOLS_RUNTIME
		--allow-unauthenticated-tools LLAMA_ARG_ALLOW_UNAUTHENTICATED_TOOLS
		-ag --agent | -no-ag --no-agent LLAMA_ARG_AGENT
		--mcp-servers-config FILE LLAMA_ARG_MCP_SERVERS_CONFIG
		--mcp-servers-json JSON LLAMA_ARG_MCP_SERVERS_JSON
		--ui-mcp-proxy --webui-mcp-proxy | --no-ui-mcp-proxy --no-webui-mcp-proxy LLAMA_ARG_UI_MCP_PROXY LLAMA_ARG_WEBUI_MCP_PROXY
		--ui-mcp-proxy-allow-private-urls LLAMA_ARG_UI_MCP_PROXY_ALLOW_PRIVATE_URLS`},
	{refusal("the server opens no tunnel: listen with --host, behind a proxy or a VPN"), `
		--connect LLAMA_ARG_CONNECT
		--connect-code CODE LLAMA_ARG_CONNECT_CODE`},
	{refusal("video is not read: send its frames as images"), `
		--video-fps N LLAMA_ARG_VIDEO_FPS
		--video-timestamp-interval N LLAMA_ARG_VIDEO_TIMESTAMP_INTERVAL
		--video-ffmpeg-dir DIR LLAMA_ARG_VIDEO_FFMPEG_DIR`},
	{refusal("drafts are always verified, so their acceptance cannot be simulated"), `
		--spec-synth-len N LLAMA_ARG_SPEC_SYNTH_LEN
		--spec-synth-rates RATES LLAMA_ARG_SPEC_SYNTH_RATES`},
	{refusal("there is no text-to-speech"), `
		--tts-lang LANGUAGE
		--tts-voice VOICE
		-mv --model-vocoder FILE
		-hfv -hfrv --hf-repo-v REPO LLAMA_ARG_HF_REPO_V
		-hffv --hf-file-v FILE LLAMA_ARG_HF_FILE_V
		--tts-use-guide-tokens`},
	{refusal("models do not come from Docker Hub: use -hf, -mu or -m"), `
		-dr --docker-repo MODEL LLAMA_ARG_DOCKER_REPO`},
	{refusal("the licences are files: see share/doc/simmer/licenses where Simmer is installed"), `
		--license`},
}

var unbuiltFlags = sync.OnceValue(func() (flags []flag) {
	for _, group := range unbuilt {
		flags = append(flags, readUnbuilt(group.reason, group.lines)...)
	}
	return flags
})

func readUnbuilt(reason error, lines string) (flags []flag) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		f := flag{help: reason.Error()}
		for word := range strings.FieldsSeq(line) {
			switch {
			case word == "|" || word[0] == '-':
				f.names = strings.TrimSpace(f.names + " " + word)
			case strings.HasPrefix(word, "LLAMA_"):
				f.variable = strings.TrimSpace(f.variable + " " + word)
			default:
				f.value = word
			}
		}
		f.set = func(_ *Config, value string) error {
			if on, err := parseSwitch(value); isRefusal(reason) && f.negatable() && !on && err == nil {
				return nil // What is missing may be turned off.
			}
			return reason
		}
		flags = append(flags, f)
	}
	return flags
}
