package responses

import (
	"cmp"
	"regexp"
	"slices"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// transcript gathers items into messages. One assistant turn is several items, and one message.
type transcript struct {
	tools    *toolbox
	messages []chat.Message
	// headLength counts the leading system messages that inHead has seen.
	headLength int
	// effort and format are the request's, until an item changes them.
	effort string
	format textFormat
	// takesImages is true of a model with a projector.
	takesImages bool

	// callIDs finds a local shell's call by the id of its item, which is all that an output may have.
	callIDs map[string]string
	// unread is the error of another agent's message that cannot be read, until the assistant has answered that.
	unread error
}

var roles = map[string]chat.Role{"system": chat.System, "developer": chat.System, "user": chat.User, "assistant": chat.Assistant}

// hostedItem matches the calls and results of tools that ran on another server.
var hostedItem = regexp.MustCompile(`_call$|_output$|^mcp_|^program$`)

func (t *transcript) addAll(field string, items []item) error {
	for i, it := range items {
		unread := t.unread
		if err := t.add(it); err != nil {
			return fault.Invalid("%s[%d].%v", field, i, err)
		}
		if unread == nil && t.unread != nil {
			t.unread = fault.Invalid("%s[%d].%v", field, i, t.unread)
		}
	}
	return nil
}

// add returns errors that begin with the name of the field at fault.
func (t *transcript) add(it item) error {
	switch it.Type {
	case "message", "":
		return t.addMessage(it)
	case "agent_message":
		t.addAgentMessage(it)
	case "reasoning":
		t.addReasoning(it.reasoningText())
	case "function_call":
		return t.addCall(it, toolID{namespace: it.Namespace, name: it.Name}, string(it.Arguments))
	case "custom_tool_call":
		return t.addCall(it, toolID{namespace: it.Namespace, name: it.Name}, astext.CustomArguments(string(it.Input)))
	case "current_time_reminder":
		t.tell("The current time is " + it.member("current_time").String() + ".")
	case "reasoning_deadline":
		t.tell("Finish this turn by " + it.member("deadline").String() + ".")
	case "configuration_update":
		return t.configure(it)
	case "tool_search_output":
		return t.addFoundTools(it)
	case "additional_tools":
		tools, err := it.tools()
		return cmp.Or(err, t.addTools(tools))
	default:
		return t.addToolItem(it)
	}
	return nil
}

// addToolItem takes a result, or a call of a built-in or hosted tool.
func (t *transcript) addToolItem(it item) error {
	switch called, read := builtInOf(it), results[it.Type]; {
	case called != nil && !it.ranOnServer():
		if called == localShell {
			it.CallID = cmp.Or(it.CallID, it.ID)
			t.callIDs[it.ID] = it.CallID
		}
		return t.addCall(it, called.id(), called.arguments(it))
	case read != nil:
		output, err := read(it)
		if it.CallID == "" && it.Name != "" {
			output = slices.Insert(output, 0, plainText("From "+toolID{namespace: it.Namespace, name: it.Name}.plainName()+":"))
		}
		result := output.message(chat.Tool, true)
		if result.CallID = it.CallID; it.Type == "local_shell_call_output" {
			result.CallID = cmp.Or(it.CallID, t.callIDs[it.ID], it.ID)
		}
		t.messages = append(t.messages, result)
		return err
	case hostedItem.MatchString(it.Type):
		t.messages = astext.AppendHosted(t.messages, astext.JSON(it))
		return nil
	default:
		return fault.Invalid("type %q is not supported", it.Type)
	}
}

// tell adds a system message, if there is anything to say.
func (t *transcript) tell(text string) {
	if text != "" {
		t.messages = append(t.messages, chat.Message{Role: chat.System, Text: text})
	}
}

func (t *transcript) configure(update item) error {
	t.effort = cmp.Or(update.Reasoning.Effort, t.effort)
	var decoded struct {
		Text struct {
			Format textFormat `json:"format"`
		} `json:"text"`
	}
	if err := decodeMember("text", update.Text, &decoded); err != nil {
		return err
	}
	if format := decoded.Text.Format; format.Type != "" {
		if _, err := format.schema(); err != nil {
			return err
		}
		t.format = format
		t.tell(astext.Settings{FormatDescription: format.description()}.Text())
	}
	return t.updateTools(update)
}

// turn returns the last message if it is the assistant's and has room for an item, and otherwise starts another.
func (t *transcript) turn(hasRoom func(chat.Message) bool) *chat.Message {
	t.unread = nil
	if last := len(t.messages) - 1; last < 0 || t.messages[last].Role != chat.Assistant || !hasRoom(t.messages[last]) {
		t.messages = append(t.messages, chat.Message{Role: chat.Assistant})
	}
	return &t.messages[len(t.messages)-1]
}

func (t *transcript) addMessage(it item) error {
	role, known := roles[it.Role]
	if !known {
		return fault.Invalid("role must be system, developer, user or assistant, not %q", it.Role)
	}
	switch {
	case role == chat.Assistant:
		reasoning, answer := it.Content.splitReasoning()
		t.addReasoning(reasoning)
		// Text on both sides of a call was generated as one.
		t.turn(func(m chat.Message) bool { return m.Text == "" || len(m.Calls) > 0 }).Text += answer.textWithNotes()
		return nil
	case it.Content == nil:
		return fault.Invalid("content is required")
	default:
		t.messages = append(t.messages, it.Content.message(role, role.TakesImages()))
		return it.Content.check(role)
	}
}

// addAgentMessage refuses only what would leave the model without its task, since an agent cannot take a message back.
func (t *transcript) addAgentMessage(it item) {
	if at := slices.IndexFunc(it.Content, part.isEncrypted); at >= 0 && t.unread == nil {
		t.unread = unreadable(at)
	}
	m := it.Content.message(chat.User, t.takesImages)
	if author := it.member("author").Str; author != "" {
		m.Text = "From " + author + " to " + cmp.Or(it.member("recipient").Str, "you") + ":" + chat.PartSeparator + m.Text
	}
	t.messages = append(t.messages, m)
}

func (t *transcript) addReasoning(text string) {
	if text != "" {
		t.turn(func(m chat.Message) bool { return m.Reasoning == "" }).Reasoning = text
	}
}

func (t *transcript) addCall(it item, tool toolID, arguments string) error {
	if tool.name == "" {
		return fault.Invalid("name is required")
	}
	turn := t.turn(func(chat.Message) bool { return true })
	turn.Calls = append(turn.Calls, chat.Call{ID: it.CallID, Name: t.tools.flatName(tool), Arguments: arguments})
	return nil
}
