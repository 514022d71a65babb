package output_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"simmer/internal/testkit"
)

// Templates that no one has seen, in each shape, are read by what is learned from them alone.
func TestInventedTemplates(t *testing.T) {
	sources := map[string]string{}
	for seed := range testkit.Size(9, 300) {
		shape := []string{"object", "name", "tags"}[seed%3]
		sources[fmt.Sprint(shape, "-", seed)] = inventor{testkit.Rand(uint64(seed))}.template(shape)
	}
	checkTemplates(t, sources)
}

type inventor struct{ *rand.Rand }

func (n inventor) oneOf(choices ...string) string { return choices[n.IntN(len(choices))] }

func (n inventor) word() string {
	letters := make([]byte, 3+n.IntN(6))
	for i := range letters {
		letters[i] = byte('a' + n.IntN(26))
	}
	return string(letters)
}

// pair invents the marks that open and close something.
func (n inventor) pair() (opening, closing string) {
	forms := n.oneOf("<W> </W>", "<|W|> <|/W|>", "<|W_begin|> <|W_end|>", "[U] [/U]", "<x:W> </x:W>", "<｜W▁on｜> <｜W▁off｜>", "<W|> <|W>", "@@W@@ @@/W@@", "«W» «/W»", "[[W]] [[/W]]", "#W# #endW#")
	word := n.word()
	opening, closing, _ = strings.Cut(strings.NewReplacer("W", word, "U", strings.ToUpper(word)).Replace(forms), " ")
	return opening, closing
}

func say(texts ...string) string { return "{{ " + strconv.Quote(strings.Join(texts, "")) + " }}" }

func (n inventor) template(shape string) string {
	space := n.oneOf("", "\n")
	think, thought := n.pair()
	callOpen, callClose := n.pair()
	var sectionOpen, sectionClose, textOpen string
	if n.IntN(2) == 0 {
		sectionOpen, sectionClose = n.pair()
		sectionOpen, sectionClose = sectionOpen+space, space+sectionClose
	}
	if n.IntN(4) == 0 {
		textOpen, _ = n.pair()
	}
	const header = "<|im_start|>assistant\n"
	prompt, reasoning := header, "{% if m.reasoning_content %}"+say(think, space)+"{{ m.reasoning_content }}"+say(space, thought, space)+"{% endif %}"
	if n.IntN(2) == 0 {
		prompt, reasoning = header+think+space, say(think, space)+"{{ m.reasoning_content or '' }}"+say(space, thought, space)
	}
	return "{% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}{% if m.role != 'assistant' %}" +
		say("<|im_start|>") + "{{ m.role }}" + say("\n") + "{{ m.content }}{% else %}" + say(header) + reasoning +
		"{% if m.content %}" + say(textOpen) + "{{ m.content }}{% endif %}{% if m.tool_calls %}" + say(space, sectionOpen) +
		"{% for c in m.tool_calls %}" + say(callOpen, n.oneOf("", space)) + n.body(shape, space) + say(callClose) +
		"{% if not loop.last %}" + say(n.oneOf(space, space, ";")) + "{% endif %}{% endfor %}" + say(sectionClose) + "{% endif %}{% endif %}" +
		say("<|im_end|>\n") + "{% endfor %}{% if add_generation_prompt %}" + say(prompt) + "{% endif %}"
}

func (n inventor) body(shape, space string) string {
	const name, arguments = "{{ c.function.name }}", "{{ c.function.arguments | tojson }}"
	if shape == "object" {
		members := []string{say(`"`, n.word(), `": "`) + name + say(`"`), say(`"`, n.word(), `": `) + arguments, say(`"`, n.word(), `": "`) + "{{ c.id }}" + say(`"`)}[:2+n.IntN(2)]
		n.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return say("{") + strings.Join(members, say(", ")) + say("}", space)
	}
	nameOpen, nameClose := n.pair()
	head := n.oneOf(name+say(nameClose), say(nameOpen)+name+say(nameClose), say("<", n.word(), ` name="`)+name+say(`">`), "{{ loop.index }}"+say(nameOpen)+name+say(nameClose)) + say(space)
	if shape == "name" {
		return head + arguments + say(space)
	}
	keyOpen, keyClose := n.pair()
	valueOpen, valueClose := n.pair()
	tag := n.word()
	value := "{{ v if v is string else v | tojson }}"
	argument := n.oneOf(
		say(keyOpen)+"{{ k }}"+say(keyClose, space, valueOpen)+value+say(valueClose),
		say(keyOpen)+"{{ k }}"+say(keyClose, valueOpen)+"{{ v | tojson }}"+say(valueClose),
		say("<", tag, "=")+"{{ k }}"+say(">", space)+value+say(space, "</", tag, ">"),
		say("<", tag, ` key="`)+"{{ k }}"+say(`" text="`)+"{{ 'yes' if v is string else 'no' }}"+say(`">`)+value+say("</", tag, ">"))
	return head + "{% for k, v in c.function.arguments.items() %}" + argument + say(space) + "{% endfor %}"
}
