// Package api is the HTTP client with which subcommands talk to a running server.
package api

import (
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var bareAddress = regexp.MustCompile(`^(localhost|\d+(\.\d+){3}|[^/]*:\d+)(/|$)`)

// IsAddress tells a server from a file. A file that exists wins over an address without a scheme.
func IsAddress(target string) bool {
	_, err := os.Stat(target)
	return err != nil && (strings.Contains(target, "://") || bareAddress.MatchString(target))
}

// ParseURL reads an address with or without its scheme.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(WithScheme(address))
	if err != nil {
		return nil, err
	}
	if u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("a server's URL looks like http://HOST:PORT")
	}
	return u, nil
}

// WithScheme takes an address that has no scheme for plain HTTP.
func WithScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "http://" + address
}

// ownPath is the end of a path that is the server's own. What is before it belongs to a proxy.
var ownPath = regexp.MustCompile(`((/api)?/v1(/[a-z_/]*)?|/cache(/requests)?|/health|/metrics|/completions?|/chat/completions)?/*$`)

// RootURL finds a server's root in its address as people paste it: from a browser, or from a client's settings.
func RootURL(address string) (*url.URL, error) {
	u, err := ParseURL(strings.TrimSpace(address))
	if err != nil {
		return nil, err
	}
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: ownPath.ReplaceAllString(u.Path, "")}, nil
}
