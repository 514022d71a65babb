package trace

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// record is a whole file, a request or a sub-agent, in the format of callanjfox/kv-cache-tester. Times are in seconds.
type record struct {
	ID           string   `json:"id"`
	BlockTokens  int      `json:"block_size"`
	ToolTokens   int      `json:"tool_tokens"`
	SystemTokens int      `json:"system_tokens"`
	Requests     []record `json:"requests"`

	Type string `json:"type"`
	// Time is when a request was sent, but when a sub-agent ended. It counts from the start of the enclosing session.
	Time float64 `json:"t"`
	In   int     `json:"in"`
	Out  int     `json:"out"`
	// Blocks leaves out a partial block at the end.
	Blocks []int64 `json:"hash_ids"`
	// ThinkTime runs from the end of the previous reply. So it leaves out that reply's time, but not that of sub-agents.
	ThinkTime float64 `json:"think_time"`
}

// Load reads a trace, or the .json files of a folder in the order of their names.
func Load(path string) (sessions []Session, err error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".json") {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .json file", path)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		session, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		sessions = append(sessions, session)
	}
	return sessions, nil
}

// Parse reads one trace.
func Parse(data []byte) (Session, error) {
	var file record
	if err := json.Unmarshal(data, &file); err != nil {
		return Session{}, fmt.Errorf("not a trace: %w", err)
	}
	if file.ID == "" || file.BlockTokens < 1 {
		return Session{}, errors.New("not a trace: it needs an id and a block_size")
	}
	return (&parser{name: file.ID, blockTokens: file.BlockTokens}).session(file)
}

type parser struct {
	name        string
	blockTokens int
	// lastMadeUp is the last id given to a block that has none. These are negative.
	lastMadeUp int64
}

func (p *parser) session(from record) (Session, error) {
	s := Session{Name: p.name, BlockTokens: p.blockTokens, PreambleTokens: from.ToolTokens + from.SystemTokens}
	var subAgents []record
	for i, r := range from.Requests {
		switch {
		case r.Type == "subagent" && len(s.Turns) == 0:
			return s, fmt.Errorf("request %d: a sub-agent comes before any turn that could start it", i+1)
		case r.Type == "subagent":
			child, err := p.session(r)
			if err != nil {
				return s, fmt.Errorf("the sub-agent at request %d: %w", i+1, err)
			}
			last := &s.Turns[len(s.Turns)-1]
			last.SubAgents = append(last.SubAgents, child)
			subAgents = append(subAgents, r)
		case r.In < 1 || r.Out < 0:
			return s, fmt.Errorf("request %d: in must be 1 or more, and out 0 or more", i+1)
		case len(r.Blocks) != r.In/p.blockTokens:
			return s, fmt.Errorf("request %d: %d tokens fill %d blocks, but it has %d hash_ids", i+1, r.In, r.In/p.blockTokens, len(r.Blocks))
		default:
			pause := r.ThinkTime
			for _, ended := range subAgents {
				pause = min(pause, r.Time-ended.Time)
			}
			subAgents = nil
			s.Turns = append(s.Turns, Turn{Pause: time.Duration(max(0, pause) * float64(time.Second)), Blocks: r.Blocks, PromptTokens: r.In, OutputTokens: r.Out})
		}
	}
	if len(s.Turns) == 0 {
		return s, errors.New("there are no requests")
	}
	p.namePartialBlocks(s.Turns)
	return s, nil
}

// namePartialBlocks takes a partial block for the start of the next turn's block, if that turn keeps all the whole ones.
func (p *parser) namePartialBlocks(turns []Turn) {
	var next []int64
	for i := len(turns) - 1; i >= 0; i-- {
		t := &turns[i]
		switch whole := len(t.Blocks); {
		case t.PromptTokens%p.blockTokens == 0:
		case len(next) > whole && slices.Equal(next[:whole], t.Blocks):
			t.Blocks = append(t.Blocks, next[whole])
		default:
			p.lastMadeUp--
			t.Blocks = append(t.Blocks, p.lastMadeUp)
		}
		next = t.Blocks
	}
}
