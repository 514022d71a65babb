package chat

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/output"
)

// Each step of adapt rewrites a message by looking only backwards, so that a longer conversation keeps the prefix of a shorter one.

const paragraph = "\n\n"

// billingHeader opens Claude Code's system prompt, and differs between conversations.
var billingHeader = regexp.MustCompile(`^x-anthropic-billing-header:[^\n]*\n*`)

// adapt returns a conversation that the template can render, with all of its text protected.
func (t *Template) adapt(c Conversation) Conversation {
	a := t.abilities
	tools := slices.DeleteFunc(slices.Clone(c.Tools), func(f Function) bool { return f.Deferred })
	system, messages := SplitSystem(c.Messages)
	if len(tools) > 0 && !a.tools {
		system = joinTexts(system, t.format.Instructions(toolsOf(tools)))
		tools = nil
	}
	messages = placeLaterSystem(remindersAsSystem(placeResults(mergeTurns(messages, Assistant))), a.laterSystem)
	if !a.parallelCalls {
		messages = splitCalls(messages)
	}
	if a.questionFirst {
		messages = askFirst(messages)
	}
	if !a.userAfterCalls {
		messages = answerBeforeQuestions(messages)
	}
	t.renameCalls(messages)
	for i := range messages {
		t.adaptMessage(&messages[i])
	}
	if !a.results {
		messages = resultsAsUserText(messages)
	}
	if system = t.tokenizer.protect(system); system != "" {
		if a.system && (a.systemWithResults || len(tools) == 0 && isPlainChat(messages)) {
			messages = slices.Insert(messages, 0, Message{Role: System, Text: system})
		} else if len(messages) > 0 && messages[0].Role == User {
			messages[0].Text = joinTexts(system, messages[0].Text)
		} else {
			messages = slices.Insert(messages, 0, Message{Role: User, Text: system})
		}
	}
	if !a.repeatedUser {
		messages = mergeTurns(messages, User)
	}
	c.Messages, c.Tools = messages, tools
	return c
}

// joinTexts makes paragraphs of those texts that are not empty.
func joinTexts(texts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }), paragraph)
}

// SplitSystem merges the leading system messages, and returns a copy of the others.
func SplitSystem(messages []Message) (system string, rest []Message) {
	var texts []string
	for len(messages) > 0 && messages[0].Role == System {
		texts, messages = append(texts, billingHeader.ReplaceAllString(messages[0].Text, "")), messages[1:]
	}
	rest = slices.Clone(messages)
	for i := range rest {
		rest[i].Calls = slices.Clone(rest[i].Calls)
	}
	return joinTexts(texts...), rest
}

// renameCalls gives calls the ids that the model or the template expects, whatever the client made of them.
func (t *Template) renameCalls(messages []Message) {
	renamed, count := map[string]string{}, 0
	fit := func(id string) string {
		if !t.abilities.shortIDs {
			return id
		}
		sum := sha256.Sum256([]byte(id))
		return hex.EncodeToString(sum[:])[:9]
	}
	for i := range messages {
		m := &messages[i]
		for j, call := range m.Calls {
			renamed[call.ID] = cmp.Or(t.format.CallID(call.Name, count), fit(call.ID))
			m.Calls[j].ID, count = renamed[call.ID], count+1
		}
		if m.Role == Tool {
			m.CallID = renamed[m.CallID]
		}
	}
}

func (t *Template) adaptMessage(m *Message) {
	protect := t.tokenizer.protect
	m.Text, m.Reasoning, m.CallID = protect(m.Text), protect(m.Reasoning), protect(m.CallID)
	if m.Role == Assistant {
		m.Text = protectClosingTags(m.Text)
	}
	var calls []output.Call
	for i, call := range m.Calls {
		m.Calls[i] = Call{ID: protect(call.ID), Name: protect(call.Name), Arguments: protect(objectArguments(call.Arguments))}
		calls = append(calls, output.Call{Name: m.Calls[i].Name, Arguments: m.Calls[i].Arguments})
	}
	switch {
	case len(calls) == 0:
		if m.Role == Assistant && m.Text == "" && !t.abilities.emptyAnswer {
			m.Text = " "
		}
	case !t.abilities.calls:
		m.Text, m.Calls = strings.TrimLeft(m.Text+"\n", "\n")+t.format.WriteCalls(calls), nil
	case t.abilities.preambleAsReasoning:
		m.Text, m.Reasoning = "", joinTexts(m.Reasoning, m.Text)
	}
}

// mentionedTag is a closing tag of reasoning that does not end its line.
var mentionedTag = regexp.MustCompile(`</(think>[^\n])`)

// protectClosingTags keeps templates from dropping, as reasoning, all of an answer before a tag that it only mentions.
func protectClosingTags(answer string) string {
	if !strings.Contains(answer, "</think>") || strings.HasPrefix(strings.TrimSpace(answer), "<think>") {
		return answer
	}
	return mentionedTag.ReplaceAllString(answer, "</"+guard+"${1}")
}

// objectArguments returns a JSON object, spaced as models write it and with no needless escapes, so that
// every client's serialisation renders alike. Anything else is wrapped, so that it cannot block the conversation.
func objectArguments(arguments string) string {
	value := jsontext.Value(cmp.Or(strings.TrimSpace(arguments), "{}"))
	if value.Kind() == '{' && jsonvalue.CheckShape(value) == nil && value.Format(spaced...) == nil {
		return string(value)
	}
	quoted, _ := jsontext.AppendQuote(nil, arguments)
	return `{"invalid_arguments": ` + string(quoted) + `}`
}

var spaced = []jsontext.Options{
	jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true),
}

func toolsOf(functions []Function) []output.Tool {
	tools := make([]output.Tool, len(functions))
	for i, f := range functions {
		tools[i] = f.Tool
		tools[i].Parameters = f.parameters()
	}
	return tools
}

// parameters is the function's schema, which clients may leave out.
func (f Function) parameters() jsontext.Value {
	value := jsontext.Value(bytes.Clone(f.Parameters))
	if value.Kind() != '{' || value.Format(spaced...) != nil {
		return jsontext.Value(`{"type": "object", "properties": {}}`)
	}
	return value
}

// Describe returns the text that tells the model of a Deferred tool.
func (f Function) Describe() string {
	name, _ := jsontext.AppendQuote(nil, f.Name)
	description, _ := jsontext.AppendQuote(nil, f.Description)
	return `This tool can now be called: {"name": ` + string(name) + `, "description": ` + string(description) + `, "parameters": ` + string(f.parameters()) + `}`
}
