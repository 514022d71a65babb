package chat

import (
	"encoding/json/jsontext"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"simmer/server/internal/fault"
)

// Thinks reports whether a conversation's template is told to reason.
func (t *Template) Thinks(c Conversation) bool {
	vars, err := t.variables(Conversation{Thinking: c.Thinking, Variables: c.Variables}, t.abilities)
	return err != nil || vars["enable_thinking"].IsTruthy()
}

// variables builds its values afresh each time, since templates change them.
func (t *Template) variables(c Conversation, a abilities) (variables, error) {
	// As in llama-server, a model reasons unless it is told not to.
	vars := variables{"enable_thinking": jinja.NewBool(true)}
	// Dropping earlier reasoning would break the prefix at every new question.
	preserveReasoning(vars, true)
	if err := t.addVariables(vars, t.defaults); err != nil {
		return nil, err
	}
	if c.Thinking != nil {
		vars["enable_thinking"] = jinja.NewBool(*c.Thinking)
	}
	if effort := t.effortFor(c.Effort); effort != "" {
		setEffort(vars, jinja.NewString(t.tokenizer.protect(effort)))
	}
	if err := t.addVariables(vars, c.Variables); err != nil {
		return nil, fault.Invalid("chat_template_kwargs %v", err)
	}
	if !vars["enable_thinking"].IsTruthy() {
		switchReasoningOff(vars)
	}
	if len(c.Tools) > 0 {
		vars["tools"] = t.toolValues(c.Tools, a)
		if a.toolsAsJSON {
			listed, _ := indentedJSON.RenderValues(variables{"value": vars["tools"]})
			vars["functions"] = jinja.NewString(listed)
		}
	}
	vars["messages"] = messageValues(c.Messages, a)
	vars["add_generation_prompt"] = jinja.NewBool(!c.NoGenerationPrompt)
	vars["bos_token"] = jinja.NewString(t.bos)
	vars["eos_token"] = jinja.NewString(t.eos)
	return vars, nil
}

func (t *Template) addVariables(vars variables, object jsontext.Value) error {
	if len(object) == 0 || object.Kind() == 'n' {
		return nil
	}
	given, err := fromJSON(object, t.tokenizer.protect)
	if err != nil || !given.IsDict() {
		return errors.New("must be an object")
	}
	// These two stand for each template's own variable, which still wins if it is given beside them.
	if preserve, found := given.AsDict().Get("preserve_reasoning"); found && !preserve.IsNone() {
		preserveReasoning(vars, preserve.IsTruthy())
	}
	if effort, found := given.AsDict().Get("reasoning_effort"); found {
		if effort.IsString() && slices.Contains(t.efforts.refused, effort.AsString()) {
			effort = jinja.NewString(t.effortFor(effort.AsString()))
		}
		setEffort(vars, effort)
	}
	maps.Copy(vars, given.AsDict().Data)
	return nil
}

// switchReasoningOff sets the switches that some templates have in place of enable_thinking, unless they were given.
func switchReasoningOff(v variables) {
	switches := variables{
		"thinking": jinja.NewBool(false), "reasoning": jinja.NewBool(false), "thinking_mode": jinja.NewString("disabled"), "thinking_budget": jinja.NewInt(0),
	}
	for name, off := range switches {
		if _, given := v[name]; !given {
			v[name] = off
		}
	}
}

// preserveReasoning sets the variables by which templates keep the reasoning of earlier turns.
func preserveReasoning(v variables, keep bool) {
	for _, name := range []string{"preserve_reasoning", "preserve_thinking", "preserved_thinking", "keep_past_thinking"} {
		v[name] = jinja.NewBool(keep)
	}
	for _, name := range []string{"clear_thinking", "truncate_history_thinking", "drop_thinking"} {
		v[name] = jinja.NewBool(!keep)
	}
	if v["think_render_option"] = jinja.NewString("all"); !keep {
		v["think_render_option"] = jinja.NewString("lastthink")
	}
}

var indentedJSON, _ = jinja.Compile("{{ value | tojson(indent=2) }}")

// toolValues gives every protocol's tools the shape of OpenAI's, which templates are written for.
func (t *Template) toolValues(tools []Function, a abilities) jinja.Value {
	values := make([]jinja.Value, len(tools))
	for i, f := range tools {
		parameters, _ := fromJSON(f.parameters(), t.tokenizer.protect)
		description, parameters := revealSchema(t.tokenizer.protect(f.Description), parameters, a.hiddenParts, maxRepeatBytes/len(tools))
		if keyword(parameters, "properties").IsNone() {
			parameters.AsDict().Set("properties", jinja.NewDict())
		}
		if !a.unionTypes {
			narrowTypes(parameters)
		}
		values[i] = dict(text("type", "function"), member{"function", dict(
			text("name", t.tokenizer.protect(f.Name)), text("description", description), member{"parameters", parameters},
		)})
	}
	return jinja.NewList(values)
}

// narrowTypes replaces each list of types in a schema with its first that is not null.
func narrowTypes(schema jinja.Value) {
	var children []jinja.Value
	switch {
	case schema.IsList():
		children = schema.AsList().Items
	case schema.IsDict():
		if types, _ := schema.AsDict().Get("type"); types.IsList() && types.AsList().Len() > 0 {
			listed := types.AsList().Items
			first := slices.IndexFunc(listed, func(name jinja.Value) bool { return !name.Equals(jinja.NewString("null")) })
			schema.AsDict().Set("type", listed[max(0, first)])
		}
		children = slices.Collect(maps.Values(schema.AsDict().Data))
	}
	for _, child := range children {
		narrowTypes(child)
	}
}

func messageValues(messages []Message, a abilities) jinja.Value {
	values, toolNames := make([]jinja.Value, len(messages)), map[string]string{}
	var members []member
	for i, m := range messages {
		members = append(members[:0], text("role", string(m.Role)), text("content", m.Text))
		if a.partsOnly {
			members[1].value = jinja.NewList([]jinja.Value{dict(text("type", "text"), text("text", m.Text))})
		}
		if m.Reasoning != "" {
			members = append(members, text("reasoning_content", m.Reasoning), text("thinking", m.Reasoning), text("reasoning", m.Reasoning))
			if len(m.Calls) > 0 {
				members = append(members, text("tool_plan", m.Reasoning))
			}
		}
		if a.reasoningAsPart && m.Role == Assistant && m.Reasoning != "" {
			members[1].value = jinja.NewList([]jinja.Value{
				dict(text("type", "thinking"), text("thinking", m.Reasoning)), dict(text("type", "text"), text("text", m.Text)),
			})
		}
		if a.reasoningWithCalls && m.Reasoning == "" && len(m.Calls) > 0 && !strings.Contains(m.Text, "</think>") {
			members = append(members, text("reasoning_content", ""))
		}
		if a.nullWithCalls && m.Text == "" && len(m.Calls) > 0 {
			members[1].value = jinja.None()
		}
		var calls []jinja.Value
		for _, call := range m.Calls {
			calls, toolNames[call.ID] = append(calls, callValue(call, a)), call.Name
		}
		if calls != nil {
			members = append(members, member{"tool_calls", jinja.NewList(calls)})
		}
		if m.Role == Tool {
			members = append(members, text("name", toolNames[m.CallID]), text("tool_call_id", m.CallID))
		}
		values[i] = dict(members...)
	}
	return jinja.NewList(values)
}

// callValue takes a call as adapt leaves it.
func callValue(call Call, a abilities) jinja.Value {
	arguments := jinja.NewString(call.Arguments)
	if !a.textArguments {
		arguments, _ = fromJSON(jsontext.Value(call.Arguments), func(protected string) string { return protected })
	}
	return dict(text("id", call.ID), text("type", "function"), member{"function", dict(text("name", call.Name), member{"arguments", arguments})})
}

// member is a key and its value.
type member struct {
	key   string
	value jinja.Value
}

func text(key, value string) member { return member{key, jinja.NewString(value)} }

func dict(members ...member) jinja.Value {
	d := jinja.NewDict()
	d.AsDict().Keys = make([]string, 0, len(members))
	for _, m := range members {
		d.AsDict().Set(m.key, m.value)
	}
	return d
}
