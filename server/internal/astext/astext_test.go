package astext

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/chat"
)

func TestJSONKeepsOnlyWhatAModelCanRead(t *testing.T) {
	long := strings.Repeat("ACGT", 100)
	got := JSON(jsontext.Value(`{"type":"call","id":"1","error":null,"input":"{\"id\":\"\u00e9\"}","result":"` + long + `",
		"content":[{"id":7,"encrypted_content":"a","url":"data:image/png;base64,AA","stdout":"` + long + `"},"id",{}]}`))
	require.Equal(t, `{"type": "call", "input": {"id": "é"}, "result": "[file left out]", `+
		`"content": [{"id": 7, "url": "[file left out]", "stdout": "`+long+`"}, "id", {}]}`, got)
}

func TestAHostedCallNeverPartsACallFromItsResult(t *testing.T) {
	calling := chat.Message{Role: chat.Assistant, Calls: []chat.Call{{ID: "1"}}}
	require.Equal(t, []chat.Message{{Role: chat.User, Text: "<tool_response>\na\n</tool_response>"}, calling}, AppendHosted([]chat.Message{calling}, "a"))
}

func TestOnlyFilesOfTextAreRead(t *testing.T) {
	text, isText := File("a.md", "data:text/markdown;charset=utf-8;base64,w6k=")
	require.True(t, isText)
	require.Equal(t, "a.md\né", text)
	for _, url := range []string{"", "w6k=", "data:application/pdf;base64,w6k=", "data:text/plain;base64,?"} {
		_, isText := File("a", url)
		require.False(t, isText, url)
	}
}
