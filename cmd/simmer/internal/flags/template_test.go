package flags

import (
	"encoding/json/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func templateFrom(t *testing.T, content string) string {
	c, err := parse("--chat-template-file "+savedFile(t, content), nil)
	require.NoError(t, err, content)
	typed, err := Parse([]string{"--chat-template", content}, func(string) string { return "" })
	require.NoError(t, err, content)
	require.Equal(t, c.Serving.ChatTemplate, typed.Serving.ChatTemplate)
	return c.Serving.ChatTemplate
}

func TestATemplateCopiedFromJSON(t *testing.T) {
	templates := []string{
		"{% for m in messages %}\n{{ m[\"role\"] + '\\n' }}é\t{% endfor %}\n",
		`{% for m in messages %}{{ m.role + '\n' }}{% endfor %}`,
		`{{ messages[0]["content"] }}`,
		"{{ a +\n b }}",
	}
	if dir := os.Getenv("SIMMER_TEMPLATES"); dir != "" {
		files, _ := filepath.Glob(filepath.Join(dir, "*.jinja"))
		for _, file := range files {
			template, err := os.ReadFile(file)
			require.NoError(t, err)
			templates = append(templates, string(template))
		}
	}
	for _, template := range templates {
		encoded, err := json.Marshal(template)
		require.NoError(t, err)
		quoted := string(encoded)
		for _, content := range []string{
			template,
			quoted[1:len(quoted)-1] + "\r\n",
			quoted,
			quoted + ",\n",
			`  "chat_template": ` + quoted + ",\n",
			"{\n\"bos_token\": null,\n\"chat_template\": " + quoted + "\n}\n",
			`{"chat_template": [{"name": "default", "template": ` + quoted + `}]}`,
		} {
			assert.Equal(t, template, templateFrom(t, content))
		}
	}
}

func TestATemplatesOwnEscapesStay(t *testing.T) {
	for _, template := range []string{
		"chatml",
		`{{ a | replace('\\n', '\n') }}`,
		`{{ "}}\n" + '%}\n' }}`,
		`{{ "\\n" }}`,
		`{# \n #}{{ a["b"] }}`,
		"Write \\n for a new line.\n{{ a }}",
		`"{{ a }}" and "{{ b }}"`,
		`{"prompt": "{{ a }}"}`,
	} {
		assert.Equal(t, template, templateFrom(t, template))
	}
}

func TestAHalfCopiedTemplateIsRefused(t *testing.T) {
	for content, cause := range map[string]string{
		`{"bos_token": "<s>"}`:                      "no chat_template",
		"```jinja\n{{ a }}\n```\n":                  "fence",
		"// mine\n{\"chat_template\": \"{{ a }}\"}": "line 1",
		`{"chat_template": null}`:                   "no chat_template",
		"{\n\"chat_template\": \"{{ a }}\",,\n}":    "line 2",
		`"chat_template": "{{ a }}`:                 "line 1",
		`"{{ a }}\n{{ b }}`:                         `\n`,
		`{{ a["b"] }}\n{{ b }}`:                     `\n`,
		`{"chat_template": [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]}`: "default, tool_use",
	} {
		_, err := parse("--chat-template-file "+savedFile(t, content), nil)
		assert.ErrorContains(t, err, cause, content)
	}
}
