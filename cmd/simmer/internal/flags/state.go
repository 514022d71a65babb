package flags

import (
	"errors"
	"os"
)

var stateFlags = flagGroup{"Slots", []flag{
	{"--slot-save-path", "DIR", "LLAMA_ARG_SLOT_SAVE_PATH", "folder for saved slots; turns on POST /slots/ID (default: off)", setSlotDir},
	{"--context-shift | --no-context-shift", "", "LLAMA_ARG_CONTEXT_SHIFT", "let a reply go on past a full context by dropping older tokens; approximate (default: off)", toggle(func(c *Config) *bool { return &c.Serving.ContextShift }, true)},
	{"--keep", "N", "", "leading tokens that a context shift keeps; -1 is the prompt (default: 0)", integer(-1, func(c *Config) *int { return &c.Serving.Keep })},
}}

func setSlotDir(c *Config, value string) error {
	c.Serving.SlotDir = ExpandHome(value)
	info, err := os.Stat(c.Serving.SlotDir)
	if err == nil && !info.IsDir() {
		return errors.New("must be a folder")
	}
	return err
}
