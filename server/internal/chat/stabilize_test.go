package chat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPinCountsThePromptThatWasSeenAndItsNotes(t *testing.T) {
	p, filler := NewPinner(), strings.Repeat("A line of instructions.\n", 1000)
	history := []Message{{Role: User, Text: "Hello"}}
	var added []int
	for minute := range 2 {
		before := p.Bytes()
		p.Pin("", append([]Message{{Role: System, Text: fmt.Sprintf("Now: 10:0%d\n%s", minute, filler)}}, history...), true)
		added = append(added, p.Bytes()-before)
		history = append(history, Message{Role: Assistant, Text: "Yes"}, Message{Role: User, Text: "Go on"})
	}
	require.Greater(t, added[0], len(filler))
	require.Greater(t, added[1], added[0]+len(filler)+len(noteHeading), "the second turn keeps the first one's prompt alive")
}
