package flags

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// ReadChatTemplate does what --chat-template-file does.
func (c *Config) ReadChatTemplate(file string) error { return fromFile(setChatTemplate)(c, file) }

func setChatTemplate(c *Config, value string) (err error) {
	c.Serving.ChatTemplate, err = templateIn(value)
	return err
}

var (
	jsonObjectStart = regexp.MustCompile(`^\{\s*"`)
	templateMember  = regexp.MustCompile(`"chat_template"\s*:`)
	jinjaTagStart   = regexp.MustCompile(`\{[{%]`)
)

// templateIn returns text itself, unless it is a tokenizer_config.json or was copied out of one.
func templateIn(text string) (string, error) {
	trimmed := strings.TrimSpace(text)
	member := strings.TrimSuffix(trimmed, ",")
	var template string
	switch {
	case strings.HasPrefix(trimmed, `"chat_template"`):
		return templateInConfig("{" + member + "}")
	case strings.HasPrefix(trimmed, "```") && strings.HasSuffix(trimmed, "\n```"):
		return "", errors.New("line 1: is a Markdown fence, which would go into every prompt: remove it and the last line")
	case templateMember.MatchString(text) || jsonObjectStart.MatchString(trimmed) && !jinjaTagStart.MatchString(text):
		return templateInConfig(text)
	case strings.HasPrefix(member, `"`) && json.Unmarshal([]byte(member), &template) == nil:
		return template, nil
	case strings.Contains(trimmed, "\n"): // JSON has a string on one line
		return text, nil
	case hasJSONEscapes(trimmed) && json.Unmarshal([]byte(`"`+strings.Trim(text, "\r\n")+`"`), &template) == nil:
		return template, nil
	case strings.Contains(withoutJinjaStrings(trimmed), `\n`):
		return "", errors.New(`line 1: has \n outside Jinja's strings, but is no whole JSON string: write line breaks in their place, or give the tokenizer_config.json itself`)
	}
	return text, nil
}

func templateInConfig(config string) (string, error) {
	if err := checkJSON(config); err != nil {
		return "", err
	}
	template := gjson.Get(config, "chat_template")
	if named := template.Array(); template.IsArray() && len(named) > 1 {
		var names []string
		for _, one := range named {
			names = append(names, one.Get("name").Str)
		}
		return "", fmt.Errorf("chat_template holds several templates (%s): copy the one to use into a file of its own", strings.Join(names, ", "))
	} else if template.IsArray() {
		template = template.Get("0.template")
	}
	if template.Str == "" {
		return "", errors.New("is JSON with no chat_template: the model's template may be in chat_template.jinja")
	}
	return template.Str, nil
}

// hasJSONEscapes tells a line that was copied from JSON from a template of one line, whose own strings may hold \n.
func hasJSONEscapes(line string) bool {
	everyNewlineIsDoubled := strings.Contains(line, `\\n`) && strings.Count(line, `\\n`) == strings.Count(line, `\n`)
	return everyNewlineIsDoubled || strings.Contains(withoutJinjaStrings(line), `\`)
}

const jinjaStringPattern = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`

var (
	jinjaString = regexp.MustCompile(jinjaStringPattern)
	jinjaTag    = regexp.MustCompile(`\{#.*?#\}|\{[{%](?:` + jinjaStringPattern + `|[^'"])*?[%}]\}`)
)

// withoutJinjaStrings leaves the comments out too.
func withoutJinjaStrings(line string) string {
	return jinjaTag.ReplaceAllStringFunc(line, func(tag string) string {
		if strings.HasPrefix(tag, "{#") {
			return ""
		}
		return jinjaString.ReplaceAllString(tag, "")
	})
}
