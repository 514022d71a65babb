package doctor

import (
	"fmt"
	"strings"

	"simmer/llama"
	"simmer/server"
)

// chatTemplate is a chat template, and what a report calls it.
type chatTemplate struct{ Name, Source string }

// templatesOf returns the templates that a server would use for a model.
func templatesOf(info llama.ModelInfo) []chatTemplate {
	templates := []chatTemplate{{"The model's template", info.ChatTemplate}}
	if info.ChatTemplate == "" {
		templates[0].Name = "The model has no template, and ChatML"
	}
	if info.ToolTemplate != "" {
		templates = append(templates, chatTemplate{"The model's template for tools", info.ToolTemplate})
	}
	return templates
}

// check reports whether the template renders old turns stably, and how tools are called. variables is a JSON object, or empty.
func (t chatTemplate) check(variables string) (string, error) {
	checks, toolCalls, err := server.CheckTemplate(t.Source, variables)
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
	verdict := "renders old turns stably"
	switch {
	case refused == len(checks):
		return "", fmt.Errorf("the template renders none of the trial conversations:\n%s", strings.TrimSpace(details.String()))
	case unstable > 0:
		verdict = fmt.Sprintf("rewrites earlier text in %d of %d situations", unstable, len(checks))
		details.WriteString("\n" + templateAdvice + "\n")
	case refused > 0:
		verdict += " in the situations that it accepts"
	}
	return fmt.Sprintf("%s %s.\n\n%s\n%s", t.Name, verdict, &details, describeCalls(toolCalls)), nil
}

func describeCalls(summary string) string { return "Tool calls are " + printable(summary) + ".\n" }

const templateAdvice = "All that follows a rewrite is prefilled again. If the template has a variable for it, such as\n" +
	"date_string, set it with --chat-template-kwargs."
