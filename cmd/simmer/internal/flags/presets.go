package flags

import "strings"

const (
	infillPreset = " --port 8012 -b 1024 -ub 1024 -c 0 --cache-reuse 256"
	gptOSSPreset = " --port 8013 -b 32768 -ub 2048 -np 2 -c 262144 --temp 1 --top-p 1 --top-k 0 --min-p 0.01"
	visionPreset = " --port 8014 -c 0"
	coder7B      = "-hf ggml-org/Qwen2.5-Coder-7B-Q8_0-GGUF -hff qwen2.5-coder-7b-q8_0.gguf" + infillPreset
)

// presets stand for other flags, as if those were typed in their place.
var presets = []struct{ name, line string }{
	{"--embd-gemma-default", "-hf ggml-org/embeddinggemma-300M-qat-q4_0-GGUF -hff embeddinggemma-300M-qat-Q4_0.gguf --port 8011 -b 2048 -ub 2048 -np 32 -c 65536 --embedding"},
	{"--fim-qwen-1.5b-default", "-hf ggml-org/Qwen2.5-Coder-1.5B-Q8_0-GGUF -hff qwen2.5-coder-1.5b-q8_0.gguf" + infillPreset},
	{"--fim-qwen-3b-default", "-hf ggml-org/Qwen2.5-Coder-3B-Q8_0-GGUF -hff qwen2.5-coder-3b-q8_0.gguf" + infillPreset},
	{"--fim-qwen-7b-default", coder7B},
	{"--fim-qwen-7b-spec", coder7B + " -hfd ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"},
	{"--fim-qwen-14b-spec", "-hf ggml-org/Qwen2.5-Coder-14B-Q8_0-GGUF -hff qwen2.5-coder-14b-q8_0.gguf" + infillPreset + " -hfd ggml-org/Qwen2.5-Coder-0.5B-Q8_0-GGUF"},
	{"--fim-qwen-30b-default", "-hf ggml-org/Qwen3-Coder-30B-A3B-Instruct-Q8_0-GGUF -hff qwen3-coder-30b-a3b-instruct-q8_0.gguf" + infillPreset},
	{"--gpt-oss-20b-default", "-hf ggml-org/gpt-oss-20b-GGUF -hff gpt-oss-20b-mxfp4.gguf" + gptOSSPreset},
	{"--gpt-oss-120b-default", "-hf ggml-org/gpt-oss-120b-GGUF" + gptOSSPreset},
	{"--vision-gemma-4b-default", "-hf ggml-org/gemma-3-4b-it-qat-GGUF" + visionPreset},
	{"--vision-gemma-12b-default", "-hf ggml-org/gemma-3-12b-it-qat-GGUF" + visionPreset},
}

func presetFlags() flagGroup {
	group := flagGroup{title: "Presets"}
	for _, preset := range presets {
		group.flags = append(group.flags, flag{preset.name, "", "", "short for " + preset.line, nothing})
	}
	return group
}

// presetArguments returns nil for a flag that is no preset.
func presetArguments(name string) []string {
	for _, preset := range presets {
		if preset.name == name {
			return strings.Fields(preset.line)
		}
	}
	return nil
}
