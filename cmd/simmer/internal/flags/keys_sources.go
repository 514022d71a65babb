package flags

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"simmer/server"
)

// KeySources are where a server's keys come from, kept so that the files can be read again.
type KeySources struct {
	// given are those of --api-key.
	given []string
	files []keyFile
	// isIgnored leaves the files unread, for the flags of one model.
	isIgnored bool
}

// keyFile is a file as it was when it was last good. It has either keys or people.
type keyFile struct {
	flag, name string
	// isPipe is true of what can be read only once, such as a shell's <(…).
	isPipe bool
	text   string
	keys   []string
	people KeysFile
}

const (
	keyFileFlag = "--api-key-file"
	peopleFlag  = "--keys"
)

var errWouldBeOpen = errors.New("the file has no key, so the server would be open")

// addKeyFile returns the setter of either flag.
func addKeyFile(flag string) setter {
	return func(c *Config, name string) error {
		if c.Keys.isIgnored {
			return nil
		}
		if flag == peopleFlag && len(c.Server.People) > 0 {
			return errors.New("may be given only once")
		}
		text, err := ReadText(name)
		if err != nil {
			return err
		}
		info, err := os.Stat(ExpandHome(name))
		file, err := keyFile{flag: flag, name: name, isPipe: err != nil || !info.Mode().IsRegular()}.with(text)
		if err != nil {
			return err
		}
		c.Keys.files = append(c.Keys.files, file)
		c.Server.APIKeys = append(c.Server.APIKeys, file.keys...)
		c.Server.People = append(c.Server.People, file.people.People()...)
		return nil
	}
}

// with returns the file with another text.
func (f keyFile) with(text string) (_ keyFile, err error) {
	f.text = text
	if f.flag == keyFileFlag {
		f.keys, err = readKeyLines(text)
		return f, err
	}
	people, err := ParseKeysFile(text)
	if err != nil {
		return f, err
	}
	if f.people = *people; len(people.People()) == 0 {
		return f, errWouldBeOpen
	}
	return f, nil
}

func (f keyFile) describe(err error) error { return fmt.Errorf("%s %q: %w", f.flag, f.name, err) }

// Current returns the keys without a name, and the people.
func (k KeySources) Current() (unnamed []string, people []server.Person) {
	unnamed = slices.Clone(k.given)
	for _, f := range k.files {
		unnamed, people = append(unnamed, f.keys...), append(people, f.people.People()...)
	}
	return unnamed, people
}

// check refuses a person's key that is also given without a name. To remove the person would make that key an admin's.
func (k KeySources) check() error {
	unnamed, _ := k.Current()
	for _, f := range k.files {
		for _, s := range f.people.Sections {
			if slices.Contains(unnamed, s.Key) {
				return f.describe(fmt.Errorf("line %d: --api-key or --api-key-file has the key of %s too, as an admin's: remove it there", s.settingLines["key"], s.Name))
			}
		}
	}
	return nil
}

// KeyText is what a file of keys holds at one time, or else why it cannot be read.
type KeyText struct{ text, failure string }

// Texts returns what the files held when they were last good.
func (k KeySources) Texts() (texts []KeyText) {
	for _, f := range k.files {
		texts = append(texts, KeyText{text: f.text})
	}
	return texts
}

// Read returns what the files hold now.
func (k KeySources) Read() []KeyText {
	texts := k.Texts()
	for i, f := range k.files {
		if f.isPipe {
			continue
		}
		var err error
		if texts[i].text, err = ReadText(f.name); err != nil {
			texts[i].failure = err.Error()
		}
	}
	return texts
}

// Update takes what Read has returned. A file with a fault keeps the keys that it had, and holds up no other file.
func (k *KeySources) Update(texts []KeyText) (faults []error) {
	next := KeySources{given: k.given, files: slices.Clone(k.files)}
	for i, f := range k.files {
		switch changed, err := f.with(texts[i].text); {
		case texts[i].failure != "":
			faults = append(faults, f.describe(errors.New(texts[i].failure)))
		case err != nil:
			faults = append(faults, f.describe(err))
		default:
			next.files[i] = changed
		}
	}
	if err := next.check(); err != nil {
		return append(faults, err)
	}
	*k = next
	return faults
}
