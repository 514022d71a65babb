package flags

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A setter applies a flag's value. A switch gets "on" or "off", or the text of its variable.
type setter func(c *Config, value string) error

// A notice is a setter's error that does not stop the server: the flag has no effect, for this reason.
type notice string

func (n notice) Error() string { return string(n) }

func nothing(*Config, string) error { return nil }

func parseSwitch(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "on", "true", "1", "enabled":
		return true, nil
	case "off", "false", "0", "disabled":
		return false, nil
	}
	return false, errors.New("must be on or off")
}

// toggle sets a field to whenOn, or to its opposite for a variable that is off.
func toggle(field func(*Config) *bool, whenOn bool) setter {
	return func(c *Config, value string) error {
		on, err := parseSwitch(value)
		*field(c) = on == whenOn
		return err
	}
}

func text(field func(*Config) *string) setter {
	return func(c *Config, value string) error {
		*field(c) = value
		return nil
	}
}

// ExpandHome does what a shell leaves undone after =, and a service file never does.
func ExpandHome(name string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
		return filepath.Join(home, name[2:])
	}
	return name
}

func path(field func(*Config) *string) setter {
	return func(c *Config, value string) error { return text(field)(c, ExpandHome(value)) }
}

// splitList splits at commas. An item in double quotes may contain some.
func splitList(value string) []string {
	reader := csv.NewReader(strings.NewReader(value))
	reader.LazyQuotes, reader.TrimLeadingSpace, reader.FieldsPerRecord = true, true, -1
	rows, _ := reader.ReadAll() // With these settings any text is valid.
	var items []string
	for _, row := range rows {
		for _, item := range row {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
	}
	return items
}

func list(field func(*Config) *[]string) setter {
	return func(c *Config, value string) error {
		items := splitList(value)
		if len(items) == 0 {
			return errors.New("must not be empty")
		}
		*field(c) = append(*field(c), items...)
		return nil
	}
}

func parseInteger(value string, least int) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || n < least || n > math.MaxInt32 {
		return 0, fmt.Errorf("must be a whole number from %d to %d, without a unit", least, math.MaxInt32)
	}
	return n, nil
}

func integer(least int, field func(*Config) *int) setter {
	return func(c *Config, value string) (err error) {
		*field(c), err = parseInteger(value, least)
		return err
	}
}

func mebibytes(field func(*Config) *int64) setter {
	return func(c *Config, value string) error {
		mib, err := parseInteger(value, 0)
		*field(c) = int64(mib) << 20
		return err
	}
}

// automatic takes 0 and -1 for the default.
func automatic(field func(*Config) *int) setter {
	return func(c *Config, value string) error {
		n, err := parseInteger(value, -1)
		*field(c) = max(0, n)
		return err
	}
}

// limit takes -1 for none.
func limit(field func(*Config) **int) setter {
	return func(c *Config, value string) error {
		n, err := parseInteger(value, -1)
		*field(c) = &n
		return err
	}
}
