package serve

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestAForeignPageUsesALoadedModelAndControlsNone(t *testing.T) {
	m := serveManaged(t, "--no-models-autoload")
	prompt := func(model string) testkit.Object {
		return testkit.Object{"model": model, "prompt": testkit.Tokens(testkit.Rand(1), 40), "n_predict": 1}
	}
	m.Call("/completion?autoload=true", prompt("a"))
	for name, value := range map[string]string{"Origin": "https://elsewhere.example", "Host": "rebound.example"} {
		guest := m.Client
		guest.Headers = map[string]string{name: value}
		assert.Zero(t, guest.Call("/completion?autoload=true", prompt("a")).Get("timings.cache_n").Int(), name)
		assert.Positive(t, guest.Call("/completion", prompt("a")).Get("timings.cache_n").Int(), name)
		for path, model := range map[string]string{"/models/load": "b", "/completion?autoload=true": "b", "/models/unload": "a"} {
			status, _ := guest.Try(path, prompt(model))
			assert.Equal(t, http.StatusForbidden, status, name+" "+path)
		}
		require.Equal(t, "a=loaded b=unloaded", m.statuses(""))
	}
}
