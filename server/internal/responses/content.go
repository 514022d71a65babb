package responses

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// content is a string, or an array of parts.
type content []part

type part struct {
	Type             string         `json:"type"`
	Text             string         `json:"text,omitzero"`
	Refusal          string         `json:"refusal,omitzero"`
	ImageURL         chat.ImageURL  `json:"image_url,omitzero"`
	EncryptedContent string         `json:"encrypted_content,omitzero"`
	Others           jsontext.Value `json:",embed"`
}

func (c *content) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return jsonvalue.StringOrList(d, c, "a string or an array of content parts", plainText)
}

func plainText(text string) part {
	return part{Type: "input_text", Text: text}
}

var textTypes = []string{"input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text"}

// ciphertext is the form of what OpenAI has encrypted. With any other server, Codex sends plain text in that field.
var ciphertext = regexp.MustCompile(`^gAAAAA[\w=-]+$`)

func (p part) isEncrypted() bool {
	return p.Type == "encrypted_content" && ciphertext.MatchString(p.EncryptedContent)
}

// text returns what the model reads of a part, if that is text.
func (p part) text() (text string, isText bool) {
	member := func(name string) string { return gjson.GetBytes(p.Others, name).Str }
	switch p.Type {
	case "encrypted_content":
		return p.EncryptedContent, !p.isEncrypted()
	case "input_file":
		return astext.File(member("filename"), member("file_data"))
	case "input_video_reference":
		return "[a video with the video_id " + member("video_id") + "]", member("execution") == "client"
	default:
		return p.Text + p.Refusal, slices.Contains(textTypes, p.Type)
	}
}

// isImage is false for an image that is only a file_id.
func (p part) isImage() bool { return p.Type == "input_image" && p.ImageURL != "" }

// check refuses what the model cannot read, for a message whose writer can send another.
func (c content) check(role chat.Role) error {
	for i, p := range c {
		switch _, isText := p.text(); {
		case isText || p.isImage() && role.TakesImages():
		case p.isEncrypted():
			return unreadable(i)
		case p.Type == "input_image" && role.TakesImages():
			return fault.Invalid("content[%d].image_url is required: this server keeps no files", i)
		default:
			return fault.Invalid("content[%d].type %q is not supported here: %s", i, p.Type, chat.OnlyTextAndImages)
		}
	}
	return nil
}

func unreadable(index int) error {
	return fault.Invalid("content[%d].encrypted_content was encrypted by another server, and cannot be read: send it as text", index)
}

// message has a note for each part that the model cannot read.
func (c content) message(role chat.Role, withImages bool) chat.Message {
	m := chat.Message{Role: role}
	texts := make([]string, len(c))
	for i, p := range c {
		switch text, isText := p.text(); {
		case isText:
			texts[i] = text
		case p.isImage() && withImages:
			texts[i] = m.AddImage(p.ImageURL)
		case p.isEncrypted():
			texts[i] = chat.LeftOut("encrypted content")
		default:
			texts[i] = astext.Part(p.Type, p)
		}
	}
	m.Text = strings.Join(texts, chat.PartSeparator)
	return m
}

func (c content) textWithNotes() string { return c.message(chat.Assistant, false).Text }

// splitReasoning takes the reasoning out of an assistant's message.
func (c content) splitReasoning() (reasoning string, answer content) {
	var thoughts []string
	for _, p := range c {
		if astext.IsReasoning(p.Type) {
			thoughts = append(thoughts, astext.Reasoning(p))
		} else {
			answer = append(answer, p)
		}
	}
	return astext.Join(thoughts...), answer
}
