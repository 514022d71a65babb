package responses

import (
	"cmp"
	"encoding/json/jsontext"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/jsonvalue"
)

// results reads each type of item that has the result of a client's tool.
var results = map[string]func(item) (content, error){
	"function_call_output":       item.output,
	"custom_tool_call_output":    item.output,
	"local_shell_call_output":    item.output,
	"shell_call_output":          item.shellOutput,
	"apply_patch_call_output":    item.patchOutput,
	"computer_call_output":       item.screenshot,
	"video_metadata_call_output": item.videoOutput,
	"video_read_call_output":     item.videoOutput,
}

func (it item) output() (content, error) {
	if it.Output.Kind() == '"' {
		// The only error is for a broken character, which is replaced as in any other string.
		text, _ := jsontext.AppendUnquote(make([]byte, 0, len(it.Output)), it.Output)
		return content{plainText(string(text))}, nil
	}
	var decoded struct {
		Output content `json:"output"`
	}
	err := decodeMember("output", it.Output, &decoded)
	return decoded.Output, err
}

func (it item) shellOutput() (content, error) {
	if it.Output.Kind() == '"' {
		return it.output()
	}
	var decoded struct {
		Output []struct {
			Stdout  string `json:"stdout"`
			Stderr  string `json:"stderr"`
			Outcome struct {
				Type     string         `json:"type"`
				ExitCode jsontext.Value `json:"exit_code"`
			} `json:"outcome"`
		} `json:"output"`
	}
	err := decodeMember("output", it.Output, &decoded)
	var texts []string
	for _, command := range decoded.Output {
		lines := []string{strings.TrimSuffix(command.Stdout, "\n")}
		if command.Stderr != "" {
			lines = append(lines, "stderr: "+strings.TrimSuffix(command.Stderr, "\n"))
		}
		if command.Outcome.Type == "timeout" {
			lines = append(lines, "The command timed out.")
		} else if jsonvalue.Given(command.Outcome.ExitCode) {
			lines = append(lines, "Exit code: "+string(command.Outcome.ExitCode))
		}
		texts = append(texts, astext.Join(lines...))
	}
	return content{plainText(paragraphs(texts...))}, err
}

func (it item) patchOutput() (content, error) {
	output, err := it.output()
	text := output.textWithNotes()
	if it.member("status").Str == "failed" {
		return content{plainText(astext.Join("Error: the patch was not applied.", text))}, err
	}
	return content{plainText(cmp.Or(text, "The patch was applied."))}, err
}

func (it item) screenshot() (content, error) {
	if it.Output.Kind() != '{' {
		return it.output()
	}
	return content{image(gjson.ParseBytes(it.Output))}, nil
}

func (it item) videoOutput() (parts content, err error) {
	if it.Output.Kind() != '{' {
		return it.output()
	}
	if it.Type == "video_metadata_call_output" {
		return content{plainText(astext.JSON(it.Output))}, nil
	}
	output := gjson.ParseBytes(it.Output)
	for _, frame := range output.Get("frames").Array() {
		parts = append(parts, plainText("At "+frame.Get("timestamp_seconds").String()+" s:"), image(frame))
	}
	if output.Get("audio").IsObject() {
		parts = append(parts, part{Type: "input_audio"})
	}
	return parts, nil
}

func image(holder gjson.Result) part {
	return part{Type: "input_image", ImageURL: chat.ImageURL(holder.Get("image_url").Str)}
}
