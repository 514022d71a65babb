package tests

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAgents(t *testing.T) {
	requireAgentSetUp(t)
	for _, client := range codingAgents {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			t.Run("task", func(t *testing.T) { finishesATask(t, client, dir) })
			t.Run("long", func(t *testing.T) { raisesNoFalseAlarm(t, client, dir) })
			t.Run("overflow", func(t *testing.T) { compactsOnOverflow(t, client, dir) })
			if client.protocol.route == chatRoute {
				t.Run("overflow-in-call", func(t *testing.T) { compactsInsideACall(t, client, dir) })
			}
			t.Run("cut-held", func(t *testing.T) { doesNotRunACutCall(t, client, dir, 500, false) })
			t.Run("cut-live", func(t *testing.T) { doesNotRunACutCall(t, client, dir, 4300, true) })
		})
	}
}

func finishesATask(t *testing.T, client codingAgent, dir string) {
	const content = "first \"line\"\n\tsecond <line> & last"
	note := projectFile(dir, "note.txt")
	steps := []string{
		say("The note comes first.", "I will write the note.", client.write(note, content)),
		say("These two do not depend on each other.", "", client.shell("tr a-z A-Z < note.txt > upper.txt"), client.shell("expr 1234 '*' 1001")),
		say("It remains to check the copy.", "I will read it back.", client.read(projectFile(dir, "upper.txt"))),
	}
	r := newAgentRun(t, client, dir, inOrder(steps...))
	defer r.report()
	require.NoError(t, r.prompt())

	require.Contains(t, r.output.String(), finalAnswer)
	written, err := os.ReadFile(note)
	require.NoError(t, err)
	require.Equal(t, content, string(written))
	taken := turns(r.proxy.recorded())
	require.Equal(t, len(steps)+1, len(taken))
	require.True(t, strings.Contains(taken[2].body, "1235234"), "the second parallel call's result came back")
	require.True(t, strings.Contains(taken[3].body, "SECOND"), "the file was read back")
	r.requireWarm(taken)
}

// overlongCall takes more than so many tokens. Cut off anywhere, it would make cut.txt, were a client to close its quotes.
func (c codingAgent) overlongCall(tokens int) string {
	return say("This will be long.", "", c.shell("touch cut.txt # "+strings.Repeat("@$", tokens)))
}

func doesNotRunACutCall(t *testing.T, client codingAgent, dir string, limit int, live bool) {
	// Codex sends no limit, so it gets the server's.
	r := newAgentRun(t, client, dir, inOrder(client.overlongCall(limit)), "-n", strconv.Itoa(limit))
	defer r.report()
	const usualLimit = "32000"
	r.configuration = strings.ReplaceAll(r.configuration, usualLimit, strconv.Itoa(limit))
	// Some clients stop with an error here, some stop without one, and some ask again.
	_ = r.prompt()

	taken := turns(r.proxy.recorded())
	require.NotEmpty(t, taken)
	require.Equal(t, http.StatusOK, taken[0].status)
	// The line is written once the request has been explained, which follows the reply.
	require.Eventually(t, func() bool { return strings.Contains(r.server.log.String(), "generated="+strconv.Itoa(limit)) }, time.Minute, 5*time.Millisecond)
	require.Equal(t, live, strings.Contains(taken[0].reply.String(), client.protocol.callStart), "whether the call was streamed")
	require.NoFileExists(t, projectFile(dir, "cut.txt"))
	for _, later := range taken[1:] {
		require.Equal(t, http.StatusOK, later.status, "what is left of the call does not block the conversation")
	}
}

// requireWarm holds each turn to have found all of the one before it cached, less its generation prompt.
func (r *agentRun) requireWarm(taken []exchange) {
	unshared, previous := len(r.server.Tokenize(generationPrompt)), 0
	for i, turn := range taken {
		prompt, cached := r.protocol.tokens(turn)
		require.Greater(r.t, prompt, previous, "turn %d", i)
		require.GreaterOrEqual(r.t, cached, previous-unshared, "turn %d", i)
		previous = prompt
	}
}
