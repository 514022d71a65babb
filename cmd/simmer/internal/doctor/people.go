package doctor

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
)

// fetchUsage returns a table of the people whose counts a key may see. It is empty for a server without keys, or without the route.
func fetchUsage(ctx context.Context, address, key string) string {
	root, err := api.RootURL(address)
	if err != nil {
		return ""
	}
	body, err := api.Client{URL: root.String(), Key: key}.Call(ctx, "/cache/usage", "")
	if err != nil || gjson.Get(body, "you.name").Str == "" {
		return ""
	}
	var b strings.Builder
	b.WriteString("\nUsage since the server started:\n")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tREQUESTS\tRUNNING\tREFUSED\tPROMPT\tCACHED\tGENERATED\tCOMMONEST MISS")
	for _, p := range gjson.Get(body, "people").Array() {
		number := func(field string) string { return humanize.Comma(p.Get(field).Int()) }
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%.1f%%\t%s\t%s\n", printable(p.Get("name").Str), number("requests"), number("running"), number("refused"),
			number("prompt_tokens"), 100*p.Get("cached_tokens").Float()/max(1, p.Get("prompt_tokens").Float()), number("generated_tokens"), commonestMiss(p.Get("causes")))
	}
	_ = table.Flush() // a Builder cannot fail
	return b.String()
}

func commonestMiss(causes gjson.Result) string {
	commonest, most := "", int64(0)
	for cause, n := range causes.Map() {
		if cause != "append" && cause != "new" && (n.Int() > most || n.Int() == most && cause < commonest) {
			commonest, most = cause, n.Int()
		}
	}
	if most == 0 {
		return "none"
	}
	return fmt.Sprintf("%s (%d)", printable(commonest), most)
}
