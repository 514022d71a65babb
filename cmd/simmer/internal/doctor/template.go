package doctor

import (
	"fmt"
	"strings"

	"simmer/llama"
	"simmer/server"
)

// Template is a chat template, and what a report calls it.
type Template struct{ Name, Source string }

// TemplatesOf returns the templates that a server would use for a model.
func TemplatesOf(info llama.ModelInfo) []Template {
	templates := []Template{{"The model's template", info.ChatTemplate}}
	if info.ChatTemplate == "" {
		templates[0].Name = "The model has no template, and ChatML"
	}
	if info.ToolTemplate != "" {
		templates = append(templates, Template{"The model's template for tools", info.ToolTemplate})
	}
	return templates
}

// Check reports whether the template renders old turns stably. variables is a JSON object, or empty.
func (t Template) Check(variables string) (string, error) {
	checks, err := server.CheckTemplate(t.Source, variables)
	if err != nil {
		return "", err
	}
	var details strings.Builder
	var unstable, refused int
	for _, check := range checks {
		switch {
		case check.Err != nil:
			refused++
			fmt.Fprintf(&details, "refused    %s: %s\n", check.Situation, printable(check.Err.Error()))
		case check.Stable:
			fmt.Fprintf(&details, "stable     %s\n", check.Situation)
		default:
			unstable++
			fmt.Fprintf(&details, "REWRITTEN  %s\n%s", check.Situation, excerpts(check.Before, check.After))
		}
	}
	switch {
	case refused == len(checks):
		return "", fmt.Errorf("the template renders none of the trial conversations:\n%s", strings.TrimSpace(details.String()))
	case unstable > 0:
		return fmt.Sprintf("%s rewrites earlier text in %d of %d situations.\n\n%s\n%s\n", t.Name, unstable, len(checks), &details, templateAdvice), nil
	case refused > 0:
		return fmt.Sprintf("%s renders old turns stably in the situations that it accepts.\n\n%s", t.Name, &details), nil
	default:
		return fmt.Sprintf("%s renders old turns stably.\n\n%s", t.Name, &details), nil
	}
}

const templateAdvice = "All that follows a rewrite is prefilled again. If the template has a variable for it, such as\n" +
	"date_string, set it with --chat-template-kwargs."
