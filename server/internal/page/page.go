package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"

	"simmer/server/internal/wire"
)

//go:embed assets
var assets embed.FS

// A page's scripts become one module, so each sees what the others declare.
var (
	cachePage = assemble(read("page.html"), read("base.css", "page.css"),
		read("format.js", "elements.js", "key.js", "connection.js", "difference.js", "summary.js", "conversations.js", "detail.js", "tables.js", "main.js"))
	chatPage = assemble(read("chat.html"), read("base.css", "chat.css"),
		read("format.js", "elements.js", "key.js", "connection.js", "chat_markdown.js", "chat_turn.js", "chat_store.js", "chat.js"))
)

func read(names ...string) string {
	var text []byte
	for _, name := range names {
		data, err := assets.ReadFile("assets/" + name)
		if err != nil {
			panic(err)
		}
		text = append(text, data...)
	}
	return string(text)
}

// Serve returns the cache's page. It holds no data, so it needs no API key: its script asks for one.
func Serve(reply *wire.Reply, r *http.Request) error {
	reply.Delegate(cachePage, r)
	return nil
}

// Chat returns the chat page, which likewise needs no API key.
func Chat(reply *wire.Reply, r *http.Request) error {
	reply.Delegate(chatPage, r)
	return nil
}

// document is HTML with a Content-Security-Policy that allows only its own style and script.
type document struct{ html, policy string }

func assemble(markup, style, script string) document {
	return document{
		html: strings.NewReplacer(
			"<!-- forms -->", read("forms.html"),
			"<!-- style -->", "<style>"+style+"</style>",
			"<!-- script -->", `<script type="module">`+script+"</script>",
		).Replace(markup),
		policy: strings.Join([]string{
			"default-src 'none'",
			"style-src " + hashSource(style),
			"script-src " + hashSource(script),
			"connect-src 'self'",
			"img-src data:", // the empty icon, which stops browsers from asking for one
			"base-uri 'none'",
			"form-action 'none'",
			"frame-ancestors 'none'",
			"require-trusted-types-for 'script'", // innerHTML throws, so prompt text cannot become markup by mistake
		}, "; "),
	}
}

func hashSource(text string) string {
	// Browsers hash the parsed text, which has lost the CRLFs of a Windows checkout.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (d document) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", d.policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = io.WriteString(w, d.html) // a client that has left needs no answer
}
