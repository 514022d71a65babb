package responses

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

// input is a user's text, or an array of items.
type input []item

func (in *input) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return jsonvalue.StringOrList(d, in, "a string or an array of items", func(text string) item {
		return item{Role: "user", Content: content{plainText(text)}}
	})
}

// item is any type of input item. It is also the form in which items are stored.
type item struct {
	Type string `json:"type,omitzero"`
	ID   string `json:"id,omitzero"`

	Role    string  `json:"role,omitzero"`
	Content content `json:"content,omitzero"`

	Summary          content `json:"summary,omitzero"`
	EncryptedContent string  `json:"encrypted_content,omitzero"`

	CallID    string         `json:"call_id,omitzero"`
	Namespace string         `json:"namespace,omitzero"`
	Name      string         `json:"name,omitzero"`
	Arguments jsonvalue.Text `json:"arguments,omitzero"`
	Input     jsonvalue.Text `json:"input,omitzero"`
	// Output and Tools are decoded once the type is known, since it gives them their shapes.
	Output jsontext.Value `json:"output,omitzero"`
	Tools  jsontext.Value `json:"tools,omitzero"`

	// Reasoning and Text are those of a configuration_update.
	Reasoning struct {
		Effort string `json:"effort,omitzero"`
	} `json:"reasoning,omitzero"`
	Text jsontext.Value `json:"text,omitzero"`

	Others jsontext.Value `json:",embed"`
}

func (it item) isReference() bool {
	return it.Type == "item_reference" || it.Type == "" && it.ID != "" && it.Role == "" && it.Content == nil
}

func (it item) member(path string) gjson.Result { return gjson.GetBytes(it.Others, path) }

// ranOnServer is for the calls and outputs of tools that can run on either side.
func (it item) ranOnServer() bool {
	execution := it.member("execution").Str
	return execution == "server" || execution == "" && it.CallID == "" && strings.HasPrefix(it.Type, toolSearch.toolType)
}

// decodeMember decodes a raw member into a struct that has it, so that errors begin with its name.
func decodeMember(name string, value jsontext.Value, holder any) error {
	if !jsonvalue.Given(value) {
		return nil
	}
	return wire.Unmarshal(slices.Concat([]byte(`{"`+name+`":`), value, []byte(`}`)), holder)
}
