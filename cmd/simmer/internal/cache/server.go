package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
	"simmer/cmd/simmer/internal/flags"
)

// listServer shows what a running server holds. Only it knows the owners' names, and what is in memory.
func listServer(ctx context.Context, address string, flagArgs []string, salt string, out io.Writer) error {
	c, err := flags.ParseSubcommand("cache list URL", flagArgs, []string{"--api-key", "--api-key-file"}, func(string) string { return "" })
	if err != nil {
		return err
	}
	if c.Help {
		_, err := io.WriteString(out, usage)
		return err
	}
	root, err := api.RootURL(address)
	if err != nil {
		return err
	}
	client := api.Client{URL: root.String(), Key: orEmpty(c.Server.APIKeys)[0]}
	conversations, err := fetchList(ctx, client, "/cache/conversations?cache_salt="+url.QueryEscape(salt), "conversations")
	if err != nil {
		return fmt.Errorf("%s: %w", root.Redacted(), err)
	}
	pins, err := fetchList(ctx, client, "/cache/pins", "pins")
	if err != nil {
		return fmt.Errorf("%s: %w", root.Redacted(), err)
	}
	return errors.Join(printConversations(out, conversations), printPins(out, pins))
}

func fetchList(ctx context.Context, client api.Client, route, field string) ([]gjson.Result, error) {
	body, err := client.Call(ctx, route, "")
	refused, _ := errors.AsType[api.Refusal](err)
	switch list := gjson.Get(body, field); {
	case refused.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w: give --api-key", err)
	case err != nil && refused.StatusCode != http.StatusNotFound:
		return nil, err
	case !list.IsArray():
		return nil, fmt.Errorf("it has no list of %s: is this a Simmer server?", field)
	default:
		return list.Array(), nil
	}
}

func printConversations(out io.Writer, conversations []gjson.Result) error {
	if len(conversations) == 0 {
		_, err := fmt.Fprintln(out, "No conversation is held")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "ID\tOWNER\tMODEL\tTOKENS\tSIZE\tTIER\tLAST USE\tTITLE")
	for _, c := range conversations {
		printRow(table, c.Get("id").Str, c.Get("owner").Str, c.Get("model").Str, c.Get("tokens").String(), humanize.IBytes(c.Get("bytes").Uint()),
			c.Get("tier").Str, humanize.Time(c.Get("last_use").Time()), c.Get("title").Str)
	}
	return table.Flush()
}

func printPins(out io.Writer, pins []gjson.Result) error {
	if len(pins) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nPIN\tMODEL\tTOKENS\tSIZE\tSHARED\tREADY\tERROR")
	for _, p := range pins {
		printRow(table, p.Get("name").Str, p.Get("model").Str, p.Get("tokens").String(), humanize.IBytes(p.Get("bytes").Uint()),
			p.Get("shared").String(), p.Get("ready").String(), p.Get("error").Str)
	}
	return table.Flush()
}

// printRow quotes a cell that has what a terminal would act on.
func printRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		if cells[i] = cmp.Or(cell, "-"); strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsPrint(r) }) {
			cells[i] = strconv.Quote(cell)
		}
	}
	_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
}
