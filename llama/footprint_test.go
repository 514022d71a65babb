package llama

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// writeModelWithTable returns a Gemma 4 whose table of embeddings for each layer has 8 MiB.
func writeModelWithTable(t *testing.T) string {
	const tokens, width, layers, perLayer = 2048, 32, 2, 512
	spellings := make([]string, tokens)
	for token := range spellings {
		spellings[token] = fmt.Sprintf("<0x%02X>", token)
	}
	header := testkit.Header{
		"general.architecture": "gemma4", "tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": spellings,
		"gemma4.attention.sliding_window_pattern": []bool{true, false}, "gemma4.attention.layer_norm_rms_epsilon": float32(1e-6),
	}
	for key, value := range map[string]uint32{
		"context_length": 1 << 20, "block_count": layers, "embedding_length": width, "feed_forward_length": width, "embedding_length_per_layer_input": perLayer,
		"attention.head_count": 1, "attention.sliding_window": 64, "attention.key_length_swa": width, "attention.value_length_swa": width,
	} {
		header["gemma4."+key] = value
	}
	tensors := testkit.Shapes{
		"token_embd.weight": {width, tokens}, "output_norm.weight": {width}, "rope_freqs.weight": {width / 2}, lazyTensor: {layers * perLayer, tokens},
		"per_layer_model_proj.weight": {width, layers * perLayer}, "per_layer_proj_norm.weight": {perLayer},
	}
	for layer := range layers {
		for names, shape := range map[string][]uint64{
			"attn_norm attn_q_norm attn_k_norm post_attention_norm ffn_norm post_ffw_norm post_norm": {width},
			"attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down":                              {width, width},
			"inp_gate": {width, perLayer}, "proj": {perLayer, width},
		} {
			for name := range strings.FieldsSeq(names) {
				tensors[fmt.Sprintf("blk.%d.%s.weight", layer, name)] = shape
			}
		}
	}
	return testkit.WriteGGUF(t, header, tensors)
}

func TestATableThatStaysOnDiskTakesNoRAM(t *testing.T) {
	const ram, table = 32 << 20, 8 << 20
	path := writeModelWithTable(t)
	fitted := func(mode string, ram int64) int {
		return fittedSize(t, path, ModelOptions{LazyMode: mode}, FitOptions{RAM: ram})
	}
	lazy, eager := fitted("on", ram), fitted("off", ram)
	require.Greater(t, lazy, eager)
	require.Equal(t, lazy, fitted("off", ram+table))
	require.Equal(t, eager, fitted("", ram), "a small one is read whole")
	require.EqualValues(t, 5<<30, lazyBytes("gemma4", "", map[string]int64{lazyTensor: 5 << 30}))
	require.Zero(t, lazyBytes("gemma3n", "on", map[string]int64{lazyTensor: 5 << 30}))

	for mode, placement := range map[string]string{"on": "0.7 MiB in RAM, 8.0 MiB left on disk", "auto": "8.7 MiB in RAM"} {
		model, err := Load(path, ModelOptions{LazyMode: mode})
		require.NoError(t, err)
		require.Equal(t, "all layers on the CPU; "+placement, model.Placement())
		model.Close()
	}
}

func TestTheLazyTablesAreThoseOfTheEngine(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(engineSource(t, "src/models"), "*.cpp"))
	marked := regexp.MustCompile(`create_tensor\(tn\((\w+)[^;]*TENSOR_READ_LAZY`)
	var found []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range marked.FindAllSubmatch(source, -1) {
			require.Equal(t, "LLM_TENSOR_PER_LAYER_TOKEN_EMBD", string(match[1]), file)
			found = append(found, strings.TrimSuffix(filepath.Base(file), ".cpp"))
		}
	}
	require.ElementsMatch(t, found, lazyArchitectures)
}

// Each kind of memory words its sizes in its own way. A dry run has only their totals, and a real one each buffer.
func TestADryRunMeasuresEveryKindOfPool(t *testing.T) {
	generator, dir := filepath.Join(os.Getenv("ENGINE_PREFIX"), "bin", "test-llama-archs"), t.TempDir()
	if _, err := os.Stat(generator); err != nil {
		t.Skip("this engine came without test-llama-archs")
	}
	args := []string{"--out", dir, "--seed", "1"}
	if !testkit.Full() {
		args = append(args, "--arch", "^(deepseek4|qwen4exp|minimax-m3)$")
	}
	output, err := exec.Command(generator, args...).CombinedOutput()
	require.NoError(t, err, string(output))
	models, _ := filepath.Glob(filepath.Join(dir, "*.gguf"))

	anyBuffer, measured := regexp.MustCompile(`(\S+) +buffer size = +([\d.]+) MiB`), 0
	for _, path := range models {
		model, err := Load(path, ModelOptions{})
		if err != nil {
			continue // The sweep of architectures says which may be refused.
		}
		options := ContextOptions{Size: 8192, BatchSize: 32, Threads: 1}
		dry, _, err := open(path, ModelOptions{}, true)
		require.NoError(t, err, path)
		pool, dryErr := dry.measurePool(options, options.Size)
		dry.Close()
		var context *Context
		log := logged(func() { context, err = model.NewContext(options) })
		if err == nil {
			require.NoError(t, dryErr, path)
			// A dry run does not tell of the matrices that rotate a layer's keys, which are too small to matter.
			var mib, rotation, described float64
			for _, match := range anyBuffer.FindAllStringSubmatch(log, -1) {
				size, _ := strconv.ParseFloat(match[2], 64)
				if !slices.Contains([]string{"output", "compute"}, match[1]) {
					mib += size
				}
				if match[1] == "rotation" {
					rotation += size
				}
			}
			assert.InDelta(t, mib-rotation, float64(pool.state)/(1<<20), 0.05, path)
			_, _ = fmt.Sscanf(context.Placement(), "%f MiB in RAM", &described)
			assert.InDelta(t, mib, described, 0.1, path)
			measured++
			context.Close()
		}
		model.Close()
	}
	require.Greater(t, measured, len(models)*9/10)
}

func logged(call func()) string {
	var log strings.Builder
	SetLog(&log)
	defer SetLog(nil)
	call()
	return log.String()
}
