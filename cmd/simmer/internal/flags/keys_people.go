package flags

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"simmer/server"
)

// The file of --keys is written as presets are. No message holds any of a line but a section's name, since a key may
// stand anywhere in a line that is wrong.

// KeysFile is the file of --keys.
type KeysFile struct {
	Lines    []string
	Sections []KeysSection
}

// KeysSection is one person. The Key is empty if its line is commented out.
type KeysSection struct {
	server.Person
	// Lines are the numbers, from 1, of the section's name and of its settings.
	Lines []int
	// settingLines has those of the settings by name.
	settingLines   map[string]int
	hasDisabledKey bool
}

var (
	personName  = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_ .@'’+-]{0,63}$`)
	settingLine = regexp.MustCompile(`^"?([\w-]+)"?[\s\p{Zs}]*[=:](.*)`)
	disabledKey = regexp.MustCompile(`(?i)^key\s*[=:]`)
)

// ReadKeysText reads a file of keys as editors save it.
func ReadKeysText(name string) (string, error) { return decodeFile(name) }

// ParseKeysFile takes a file without people too.
func ParseKeysFile(content string) (*KeysFile, error) {
	file := &KeysFile{Lines: splitLines(content)}
	// disabledName is the line of a section's name that is commented out, until the next section begins.
	disabledName := 0
	for i, line := range file.Lines {
		// Where files were joined, a byte order mark begins the next one.
		line = strings.TrimSpace(strings.TrimPrefix(line, byteOrderMark))
		header, setting := sectionLine.FindStringSubmatch(line), settingLine.FindStringSubmatch(line)
		var err error
		switch {
		case line == "":
		case strings.Contains(line, byteOrderMark):
			err = errors.New("has a byte order mark: where two files were joined, add a line break")
		case line[0] == ';' || line[0] == '#':
			comment := strings.TrimLeft(line, ";# \t")
			if sectionLine.MatchString(comment) {
				disabledName = i + 1
			} else if disabledKey.MatchString(comment) && disabledName == 0 && len(file.Sections) > 0 {
				file.Sections[len(file.Sections)-1].hasDisabledKey = true
			}
		case header != nil:
			disabledName, err = 0, file.addSection(strings.Trim(header[1], `"'“”`), i+1)
		case setting == nil:
			err = errors.New("must be [name], setting = value, or a comment that begins with ; or #")
		case len(file.Sections) == 0:
			err = errors.New("stands before the first [name]")
		case disabledName > 0:
			// Else an admin's rights could pass to the person above.
			err = fmt.Errorf("follows a name that is commented out, on line %d: comment this out too, or remove that", disabledName)
		default:
			err = file.Sections[len(file.Sections)-1].set(Dashed(strings.ToLower(setting[1])), strings.TrimSpace(setting[2]), i+1)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return file, file.checkKeys()
}

// Find returns the section with a name, in capitals or not, or nil.
func (f *KeysFile) Find(name string) *KeysSection {
	if i := slices.IndexFunc(f.Sections, func(s KeysSection) bool { return strings.EqualFold(s.Name, name) }); i >= 0 {
		return &f.Sections[i]
	}
	return nil
}

// People returns those who have a key.
func (f *KeysFile) People() (people []server.Person) {
	for _, s := range f.Sections {
		if s.Key != "" {
			people = append(people, s.Person)
		}
	}
	return people
}

// CheckPersonName says what a name may have.
func CheckPersonName(name string) error {
	if !personName.MatchString(name) {
		return errors.New("a name has up to 64 letters, digits, spaces and . _ - + @ ', and begins with a letter or digit")
	}
	return nil
}

func (f *KeysFile) addSection(name string, line int) error {
	if other := f.Find(name); other != nil {
		return fmt.Errorf("%s has a section already, on line %d", name, other.Lines[0])
	}
	f.Sections = append(f.Sections, KeysSection{Person: server.Person{Name: name, Weight: 1}, Lines: []int{line}, settingLines: map[string]int{}})
	return CheckPersonName(name)
}

func (f *KeysFile) checkKeys() error {
	owners := map[string]string{}
	for _, s := range f.Sections {
		switch {
		case s.Key == "" && !s.hasDisabledKey:
			return fmt.Errorf("line %d: this section has no key", s.Lines[0])
		case s.Key != "" && owners[s.Key] != "":
			return fmt.Errorf("line %d: %s has the same key as %s", s.settingLines["key"], s.Name, owners[s.Key])
		}
		owners[s.Key] = s.Name
	}
	return nil
}

// personSettings are told whether the value had quotes, which make any text one key or name.
var personSettings = map[string]func(p *server.Person, value string, isQuoted bool) error{
	"key": setPersonKey, "admin": setAdmin, "weight": setWeight, "max-requests": setMaxRequests, "models": setModels,
}

func (s *KeysSection) set(name, text string, line int) error {
	set := personSettings[name]
	switch {
	case set == nil:
		return errors.New("has an unknown setting: there are key, admin, weight, max-requests and models")
	case s.settingLines[name] > 0:
		return fmt.Errorf("%s is set already, on line %d", name, s.settingLines[name])
	}
	s.Lines, s.settingLines[name] = append(s.Lines, line), line
	value, _, err := readPresetValue(text, nil)
	if value = strings.TrimSpace(value); err == nil && value == "" {
		err = errors.New("has no value")
	}
	if _, closing := cutOpeningQuote(text); err == nil {
		err = set(&s.Person, value, closing != "" && !strings.HasPrefix(text, value))
	}
	if err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	return nil
}

func setPersonKey(p *server.Person, value string, isQuoted bool) error {
	switch p.Key = value; {
	case variableReference.MatchString(value):
		return errUnexpanded
	case isQuoted:
		return checkVisible(value)
	case strings.HasPrefix(value, "#"):
		return unclearKey("may be missing, before a comment")
	}
	return checkBareKey(value)
}

func setAdmin(p *server.Person, value string, _ bool) (err error) {
	if p.IsAdmin = strings.EqualFold(value, "yes"); p.IsAdmin || strings.EqualFold(value, "no") {
		return nil
	}
	if p.IsAdmin, err = parseSwitch(value); err != nil {
		return errors.New("must be true or false")
	}
	return nil
}

func setWeight(p *server.Person, value string, _ bool) (err error) {
	const least, most = 0.01, 100
	if p.Weight, err = strconv.ParseFloat(value, 64); err == nil && p.Weight >= least && p.Weight <= most {
		return nil
	}
	return fmt.Errorf("must be a number from %v to %v, such as 2 or 0.5", least, most)
}

func setMaxRequests(p *server.Person, value string, _ bool) (err error) {
	if p.MaxRequests, err = parseInteger(value, 1); err != nil {
		return errors.New("must be a whole number from 1 up: leave it out for no limit")
	}
	return nil
}

var (
	doubleQuoted = regexp.MustCompile(`"[^"]*"`)
	// unclearList has a separator other than a comma, or the brackets or quotes of another syntax.
	unclearList = regexp.MustCompile(`[^,\s]\s+[^,\s]|[;|\[\]'"“”‘’*]`)
)

func setModels(p *server.Person, value string, isQuoted bool) error {
	if value == "*" {
		return nil
	}
	p.Models = splitList(value)
	if len(p.Models) == 0 || !isQuoted && unclearList.MatchString(doubleQuoted.ReplaceAllString(value, "name")) {
		return errors.New("must be whole names with commas between them: put a name that has a space in double quotes")
	}
	return checkVisible(p.Models...)
}
