package flags

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var setsAPIKey = regexp.MustCompile(`(?im)^[\s\x{feff}]*(LLAMA_(ARG_)?)?api[-_]key([-_]file)?[ \t]*=[ \t]*\S`)

// CheckUnreadConfig names the files from which llama-server would take flags. One that sets a key is an error on a
// server that has none, since whoever wrote it believes that the server is locked.
func (c *Config) CheckUnreadConfig(getenv func(string) string) error {
	own := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(getenv("HOME"), ".config"))
	for _, dir := range []string{"/etc", own} {
		file := filepath.Join(dir, "llama.cpp", "config.ini")
		if _, err := os.Stat(file); err != nil {
			continue
		}
		// A file that this user cannot read would not lock their llama-server either.
		if content, _ := os.ReadFile(file); !c.Server.HasKeys() && setsAPIKey.Match(content) {
			return fmt.Errorf("%s sets an API key but is not read, so the server would be open: give the key with --api-key-file or LLAMA_API_KEY", file)
		}
		c.Notices = append(c.Notices, file+" is not read: give its settings as flags or variables")
	}
	return nil
}
