package connect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"simmer/cmd/simmer/internal/settings"
)

// clientFile is a configuration file of a client, and what connect has to set in it.
type clientFile struct {
	path     string
	format   settings.Format
	settings func(runningServer) string
}

// userHome finds a client's files by the variables that the client itself reads.
type userHome struct{ getenv func(string) string }

// noHome stands for the home where HOME is unset.
const noHome = "$HOME"

func (h userHome) under(name string) string {
	return filepath.Join(cmp.Or(h.getenv("HOME"), noHome), name)
}

// variable returns the path in a variable, or "".
func (h userHome) variable(name string) string {
	if rest, isInHome := strings.CutPrefix(h.getenv(name), "~/"); isInHome {
		return h.under(rest)
	}
	return h.getenv(name)
}

func (h userHome) path(variable, defaultInHome string) string {
	return cmp.Or(h.variable(variable), h.under(defaultInHome))
}

// writeClientFiles writes none of the client's files unless all can be merged.
func writeClientFiles(c client, server runningServer, getenv func(string) string, notes io.Writer) (err error) {
	files := c.files(userHome{getenv})
	changes := make([]*settings.Change, len(files))
	for i, file := range files {
		if strings.HasPrefix(file.path, noHome) {
			return errors.New("HOME is not set, so the client's files cannot be found")
		}
		if changes[i], err = settings.Plan(file.path, file.format, file.settings(server)); err != nil {
			return err
		}
	}
	for i, change := range changes {
		// The key goes into a client's first file.
		wasOpen := i == 0 && server.key != placeholderKey && change.MakePrivate()
		report, err := applyChange(change, files[i].path)
		if err != nil {
			return err
		}
		if wasOpen && change.IsNeeded() {
			report += "It holds the key, so other users can no longer read it.\n"
		}
		if _, err := io.WriteString(notes, report); err != nil {
			return err
		}
	}
	return nil
}

func applyChange(change *settings.Change, path string) (report string, err error) {
	if !change.IsNeeded() {
		return path + " is up to date.\n", nil
	}
	switch backup, err := change.Write(); {
	case err != nil:
		return "", fmt.Errorf("%s was not written: %w", path, err)
	case backup == "":
		return "Created " + path + ".\n", nil
	default:
		return "Updated " + path + ". What it held before is in " + filepath.Base(backup) + ".\n", nil
	}
}
