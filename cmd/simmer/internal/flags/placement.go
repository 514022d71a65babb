package flags

import (
	"math"
	"strings"

	"simmer/llama"
)

var placementFlags = []flag{
	{"-ngl --gpu-layers --n-gpu-layers", "N", "LLAMA_ARG_N_GPU_LAYERS", "layers on GPUs: a number, all, or auto for as many as fit (default: auto)", setGPULayers},
	{"-dev --device", "NAMES", "LLAMA_ARG_DEVICE", "devices to offload to, comma-separated, or none (default: every GPU)", setDevices},
	{"--rpc", "HOST:PORT,...", "LLAMA_ARG_RPC", "llama.cpp rpc-servers whose devices share the model, if the engine has that backend", addRPCServers},
	{"--list-devices", "", "", "print the devices that -dev takes", toggle(func(c *Config) *bool { return &c.ListDevices }, true)},
	{"-sm --split-mode", "MODE", "LLAMA_ARG_SPLIT_MODE", "how GPUs share the model: layer, row, tensor, or none to use one (default: layer)", text(func(c *Config) *string { return &c.Weights.SplitMode })},
	{"-ts --tensor-split", "X,X,...", "LLAMA_ARG_TENSOR_SPLIT", "each GPU's share of the model (default: by free memory)", setTensorSplit},
	{"-mg --main-gpu", "INDEX", "LLAMA_ARG_MAIN_GPU", "the GPU for -sm none, or for the KV pool with -sm row (default: 0)", integer(-1, func(c *Config) *int { return &c.Weights.MainGPU })},
	{"-ot --override-tensor", "REGEX=BUFFER,...", "LLAMA_ARG_OVERRIDE_TENSOR", "put the tensors whose names match in a buffer type, such as CPU or CUDA0", list(func(c *Config) *[]string { return &c.Weights.TensorPlaces })},
	{"-cmoe --cpu-moe", "", "LLAMA_ARG_CPU_MOE", "keep the weights of all experts in RAM", setCPUExperts},
	{"-ncmoe --n-cpu-moe", "N", "LLAMA_ARG_N_CPU_MOE", "keep the experts of the first N layers in RAM", placeLayers(llama.ExpertsOnCPU)},
	{"-ncffn --n-cpu-ffn", "N", "LLAMA_ARG_N_CPU_FFN", "keep the dense feed-forward weights of the first N layers in RAM", placeLayers(llama.DenseFFNOnCPU)},
	{"--moe-cache-mib", "MiB", "LLAMA_ARG_MOE_CACHE_MIB", "cache on the GPUs for experts that are kept in RAM (default: 0, off)", mebibytes(func(c *Config) *int64 { return &c.Context.ExpertCache.Bytes })},
	{"--moe-cache-cpu-share", "X", "LLAMA_ARG_MOE_CACHE_CPU_SHARE", "share of that cache's misses that the CPU computes once it is full, from 0 to 1 (default: 0)", engineNumber(func(c *Config) *float32 { return &c.Context.ExpertCache.CPUShare })},
	{"-kvo --kv-offload | -nkvo --no-kv-offload", "", "LLAMA_ARG_KV_OFFLOAD", "keep each layer's KV state on its GPU (default: on)", toggle(func(c *Config) *bool { return &c.Context.NoKVOffload }, false)},
	{"--op-offload | --no-op-offload", "", "", "let a GPU prefill with weights that are in RAM (default: on)", toggle(func(c *Config) *bool { return &c.Context.NoOpOffload }, false)},
	{"-fit --fit", "[on|off]", "LLAMA_ARG_FIT", "choose an unset context and placement so that the model fits in memory (default: on)", toggle(func(c *Config) *bool { return &c.NoFit }, false)},
	{"-fitt --fit-target", "MiB,MiB,...", "LLAMA_ARG_FIT_TARGET", "memory that --fit leaves free on each device; the last number holds for the rest (default: 1024)", setFitMargins},
	{"-fitc --fit-ctx", "N", "LLAMA_ARG_FIT_CTX", "the smallest context that --fit may choose (default: 4096)", integer(0, func(c *Config) *int { return &c.Fit.LeastContext })},
}

func setGPULayers(c *Config, value string) error {
	if number, ok := map[string]string{"auto": "-1", "all": "-2"}[value]; ok {
		value = number
	}
	return integer(-2, func(c *Config) *int { return &c.Weights.GPULayers })(c, value)
}

func setDevices(c *Config, value string) error {
	c.Weights.Devices = nil
	return list(func(c *Config) *[]string { return &c.Weights.Devices })(c, value)
}

// addRPCServers connects at once, as llama-server does, so that other flags can name their devices.
func addRPCServers(_ *Config, value string) error {
	for endpoint := range strings.SplitSeq(value, ",") {
		if err := llama.AddRPCServer(strings.TrimSpace(endpoint)); err != nil {
			return err
		}
	}
	return nil
}

// perDevice parses values that commas or slashes separate.
func perDevice[T any](value string, parse func(string) (T, error)) (values []T, err error) {
	for item := range strings.SplitSeq(strings.ReplaceAll(value, "/", ","), ",") {
		if item == "" && values != nil {
			continue
		}
		x, err := parse(item)
		if err != nil {
			return nil, err
		}
		values = append(values, x)
	}
	return values, nil
}

func setTensorSplit(c *Config, value string) (err error) {
	c.Weights.TensorSplit, err = perDevice(value, parseFinite)
	return err
}

func setFitMargins(c *Config, value string) (err error) {
	c.Fit.Margins, err = perDevice(value, func(item string) (int64, error) {
		mib, err := parseInteger(item, 0)
		return int64(mib) << 20, err
	})
	return err
}

func setCPUExperts(c *Config, value string) error {
	on, err := parseSwitch(value)
	if on {
		c.Weights.TensorPlaces = append(c.Weights.TensorPlaces, llama.ExpertsOnCPU(math.MaxInt32))
	}
	return err
}

func placeLayers(place func(layers int) string) setter {
	return func(c *Config, value string) error {
		layers, err := parseInteger(value, 0)
		if layers > 0 {
			c.Weights.TensorPlaces = append(c.Weights.TensorPlaces, place(layers))
		}
		return err
	}
}
