package astext

import (
	"slices"
	"strconv"

	"simmer/server/internal/chat"
)

// Settings are the fields of a request that only the model can obey.
type Settings struct {
	Verbosity string
	// FormatDescription says what a response's schema is for.
	FormatDescription string
	// TaskBudget is in tokens, or 0 for none.
	TaskBudget int
}

var verbosities = map[string]string{"low": "Keep your answers brief.", "high": "Give thorough, detailed answers."}

// Text has a sentence for each setting that is not the default.
func (s Settings) Text() string {
	sentences := []string{verbosities[s.Verbosity]}
	if s.FormatDescription != "" {
		sentences = append(sentences, "About the JSON that you answer in: "+s.FormatDescription)
	}
	if s.TaskBudget > 0 {
		sentences = append(sentences, "Finish the whole task within about "+strconv.Itoa(s.TaskBudget)+" tokens.")
	}
	return Join(sentences...)
}

// AddTo ends the system prompt with the Text, where it stays in place from turn to turn.
func (s Settings) AddTo(messages []chat.Message) []chat.Message {
	text := s.Text()
	if text == "" || len(messages) == 0 {
		return messages
	}
	at := 0
	for at < len(messages) && messages[at].Role == chat.System {
		at++
	}
	return slices.Insert(messages, at, chat.Message{Role: chat.System, Text: text})
}
