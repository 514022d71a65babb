package server

import (
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"simmer/server/internal/page"
	"simmer/server/internal/wire"
)

func (s *Server) uiRoutes() []route {
	if s.options.NoUI || s.options.StaticDir != "" {
		return nil
	}
	return []route{
		{method: "GET", paths: []string{"/", "/index.html"}, handle: page.Chat, errors: wire.LlamaError, public: true},
		{method: "POST", paths: []string{"/chat/markdown"}, handle: page.Markdown, errors: wire.LlamaError},
	}
}

// publicFiles are the static files that llama-server serves without a key.
var publicFiles = []string{"index.html", "bundle.js", "bundle.css"}

// withStaticFiles serves what no route has from StaticDir. It lists no folder, and hides names that begin with a dot.
func (s *Server) withStaticFiles(notFound http.Handler) http.Handler {
	if s.options.NoUI || s.options.StaticDir == "" {
		return notFound
	}
	files := os.DirFS(s.options.StaticDir)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Join(".", r.URL.Path)
		info, err := fs.Stat(files, name)
		isFolder := err == nil && info.IsDir()
		if isFolder {
			name = path.Join(name, "index.html")
			info, err = fs.Stat(files, name)
		}
		if err != nil || !info.Mode().IsRegular() || strings.Contains(r.URL.Path, "/.") || r.Method != http.MethodGet && r.Method != http.MethodHead {
			notFound.ServeHTTP(w, r)
			return
		}
		w.Header().Del("Access-Control-Allow-Origin")
		send := func(*wire.Reply, *http.Request) error {
			if asked, _, _ := strings.Cut(r.RequestURI, "?"); isFolder && !strings.HasSuffix(asked, "/") {
				addSlash(w, r)
			} else {
				// ServeFileFS would redirect by the path, which has lost its prefix.
				r.URL.Path = "/file"
				http.ServeFileFS(w, r, files, name)
			}
			return nil
		}
		s.handler(route{handle: send, errors: wire.LlamaError, public: slices.Contains(publicFiles, name)})(w, r)
	})
}
