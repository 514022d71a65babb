package flags

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnUnknownVariableGetsItsNearestName(t *testing.T) {
	for name, hint := range map[string]string{
		"LLAMA_ARG_CTX_SZIE":   "LLAMA_ARG_CTX_SIZE?",
		"LLAMA_CTX_SIZE":       "LLAMA_ARG_CTX_SIZE?",
		"llama_arg_ctx_size":   "LLAMA_ARG_CTX_SIZE?",
		"LLAMA_ARG_TEMP":       "LLAMA_ARG_TEMPERATURE?",
		"LLAMA_ARG_CACHE_DIR":  "SIMMER_CACHE_DIR?",
		"SIMMER_PORT":          "LLAMA_ARG_PORT?",
		"LLAMA_ARG_MAX_TOKENS": "",
		"SIMMER_MONKEY":        "lists the variables",
	} {
		warnings, err := checkVariables([]string{name + "=9000"})
		require.NoError(t, err, name)
		require.Len(t, warnings, 1, name)
		assert.Contains(t, warnings[0], "unknown variable "+name)
		assert.Contains(t, warnings[0], hint)
	}
}

func TestAnUnknownVariableAboutKeysIsAnError(t *testing.T) {
	for name := range strings.FieldsSeq(`LLAMA_ARG_API_KEY SIMMER_API_KEY LLAMA_API_KEYS LLAMA_APIKEY LLAMA_API_KYE LLAMA_API_KEY_FILE LLAMA_KEY
		LLAMA_ARG_KEYFILE LLAMA_API_KEY_2 llama_api_key LLAMA_SERVER_API_KEY SIMMER_AUTH_TOKEN SIMMER_TOKEN LLAMA_PASSWORD LLAMA_ARG_SSL_KEY`) {
		_, err := checkVariables([]string{name + "=s3cret"})
		require.ErrorContains(t, err, "unknown variable "+name)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestVariablesThatBelongThereGetNoWarning(t *testing.T) {
	warnings, err := checkVariables(strings.Fields(`PATH=/bin OPENAI_API_KEY=k OLLAMA_API_KEY=k LLAMA_CLOUD_API_KEY=k SIMMER_API_KEY=
		LLAMA_API_KEY=k LLAMA_ARG_NO_WEBUI=1 LLAMA_ARG_THREADS_HTTP=2 LLAMA_LOG_FILE=f LLAMA_CACHE=d LLAMA_ATTN_ROT_DISABLE=1 LLAMA_PREFIX=d
		SIMMER_TEST_ROOT=d SIMMER_SERVICE_HOST=10.0.0.1 SIMMER_SERVICE_PORT=80 SIMMER_SERVICE_PORT_HTTP=80 SIMMER_PORT=tcp://10.0.0.1:80
		LLAMA_PORT_80_TCP=tcp://10.0.0.1:80 LLAMA_PORT_80_TCP_ADDR=10.0.0.1 LLAMA_AUTH_SERVICE_HOST=10.0.0.2 SIMMER_KEYS_PORT=udp://10.0.0.3:53`))
	require.NoError(t, err)
	require.Empty(t, warnings)
}

func TestAnEmptyKeyVariableIsNamedIfTheServerIsOpen(t *testing.T) {
	for line, want := range map[string][]string{"": {"LLAMA_ARG_API_KEY_FILE is empty, so the server asks for no key"}, "--api-key k": nil} {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.NoError(t, c.CheckEnvironment([]string{"LLAMA_ARG_API_KEY_FILE="}))
		require.Equal(t, want, c.Notices)
	}
}
