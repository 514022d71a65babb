package chat

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Each rendering is that of Python's Jinja2.
func TestTemplatesRenderAsUnderJinja2(t *testing.T) {
	for source, want := range map[string]string{
		"{% for k, v in {'b': 1, 'C': 2, 'a': 3}|dictsort %}{{ k }}{{ v }}{% endfor %}":                "a3b1C2",
		"{% for k, v in {1024: 1, 512: 2} | dictsort %}{{ k }} {% endfor %}":                           "512 1024 ",
		"{% for k, v in {'a': 1, 'b': 2} | dictsort(reverse=true) %}{{ k }}{% endfor %}":               "ba",
		"{{ missing is iterable }} {{ missing is not sequence }} {{ not 1 is iterable and 'a' }}":      "True False a",
		"{{ 'x is iterable' }} x is iterable {% raw %}{{ x|dictsort }}{% endraw %}":                    "x is iterable x is iterable {{ x|dictsort }}",
		"{% for i in [1] %}{% generation %}{{ i }}{% endgeneration %}{% endfor %}{{ [] is iterable }}": "1True",
	} {
		program, err := compile(source)
		require.NoError(t, err)
		got, err := program.render(variables{}, time.Now(), 0)
		require.NoError(t, err)
		require.Equal(t, want, got, source)
	}
}
