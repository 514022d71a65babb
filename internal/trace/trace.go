// Package trace reads recorded sessions of agents. A trace has no text: only the ids of each prompt's blocks, lengths and times.
package trace

import (
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// A Session is the turns of one agent.
type Session struct {
	// Name is the trace's id. A sub-agent has its parent's, since the two draw on the same block ids.
	Name        string
	BlockTokens int
	// PreambleTokens is the length of the tools and the system prompt.
	PreambleTokens int
	Turns          []Turn
}

// A Turn is a request and its reply.
type Turn struct {
	// Pause is the time before the request: from the end of the previous turn and of its sub-agents, or from the session's start.
	Pause time.Duration
	// Blocks has an id for each block of the prompt, the last of which may be partial. Equal ids mean equal tokens.
	Blocks                     []int64
	PromptTokens, OutputTokens int
	// SubAgents start when the reply ends, and run side by side.
	SubAgents []Session
}

// Prompt makes up the tokens of a turn, each below vocabulary. Copies of a session with different salts share only their
// preamble, and sessions with different names share nothing.
func (s Session) Prompt(turn int, salt uint64, vocabulary int) []int32 {
	var shared, own rand.PCG
	sharedSeed, ownSeed := s.seed(nil), s.seed(binary.LittleEndian.AppendUint64(nil, salt))
	tokens := make([]int32, s.Turns[turn].PromptTokens)
	for position := range tokens {
		if position%s.BlockTokens == 0 {
			block := uint64(s.Turns[turn].Blocks[position/s.BlockTokens])
			shared.Seed(sharedSeed, block)
			own.Seed(ownSeed, block)
		}
		source := &own
		if position < s.PreambleTokens {
			source = &shared
		}
		tokens[position] = int32(source.Uint64() % uint64(vocabulary))
	}
	return tokens
}

func (s Session) seed(salt []byte) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(append([]byte(s.Name), salt...))
	return hash.Sum64()
}
