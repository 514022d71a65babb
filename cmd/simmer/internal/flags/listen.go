package flags

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

type listenConfig struct {
	Hosts             []string
	Port              int
	ReusePort         bool
	CertFile, KeyFile string
	timeoutSeconds    int
}

var defaultListenConfig = listenConfig{Hosts: []string{"127.0.0.1"}, Port: 8080, timeoutSeconds: 600}

var listenFlags = flagGroup{"Server", []flag{
	{"--host", "HOSTS", "LLAMA_ARG_HOST", "addresses to listen on, or Unix sockets whose names end in .sock, comma-separated (default: 127.0.0.1)", setHosts},
	{"--port", "PORT", "LLAMA_ARG_PORT", "port to listen on; 0 takes a free one (default: 8080)", integer(0, func(c *Config) *int { return &c.Port })},
	{"--reuse-port", "", "LLAMA_ARG_REUSE_PORT", "let several servers listen on one port", toggle(func(c *Config) *bool { return &c.ReusePort }, true)},
	{"--api-key", "KEYS", "LLAMA_API_KEY", "keys to require, comma-separated; each has a cache of its own", addKeys},
	{"--api-key-file", "FILE", "LLAMA_ARG_API_KEY_FILE", "more keys, one on each line; # begins a comment; reloaded when it changes", addKeyFile(keyFileFlag)},
	{"--keys", "FILE", "SIMMER_KEYS_FILE", "INI file with each person's key, rights and limits, which simmer keys edits; reloaded when it changes", addKeyFile(peopleFlag)},
	{"--shared-cache", "", "SIMMER_SHARED_CACHE", "let all keys share the cache, slots, stored responses and explanations", toggle(func(c *Config) *bool { return &c.Server.SharedCache }, true)},
	{"--allowed-hosts", "NAMES", "SIMMER_ALLOWED_HOSTS", "the server's public host names, comma-separated; without a key, any other gets a cache of its own and no /cache, /metrics or control of models", list(func(c *Config) *[]string { return &c.Server.AllowedHosts })},
	{"--cors-origins", "ORIGINS", "LLAMA_ARG_CORS_ORIGINS", "origins whose pages may use the API, comma-separated: * for any, or localhost for the server's own pages alone (default: *)", setCORSOrigins},
	{"--cors-methods", "METHODS", "LLAMA_ARG_CORS_METHODS", "methods that those pages may use, comma-separated (default: GET, POST, DELETE, OPTIONS)", list(func(c *Config) *[]string { return &c.Server.CORS.Methods })},
	{"--cors-headers", "HEADERS", "LLAMA_ARG_CORS_HEADERS", "headers that they may send, comma-separated (default: any)", list(func(c *Config) *[]string { return &c.Server.CORS.Headers })},
	{"--cors-credentials | --no-cors-credentials", "", "LLAMA_ARG_CORS_CREDENTIALS", "let them send cookies and other credentials of the browser (default: on)", toggle(func(c *Config) *bool { return &c.Server.CORS.NoCredentials }, false)},
	{"--max-requests", "N", "SIMMER_MAX_REQUESTS", "most requests that run or wait at once; more get a 503 (default: 1024)", integer(1, func(c *Config) *int { return &c.Server.MaxRequests })},
	{"--ssl-cert-file", "FILE", "LLAMA_ARG_SSL_CERT_FILE", "certificate chain in PEM, to serve HTTPS", path(func(c *Config) *string { return &c.CertFile })},
	{"--ssl-key-file", "FILE", "LLAMA_ARG_SSL_KEY_FILE", "its private key in PEM", path(func(c *Config) *string { return &c.KeyFile })},
	{"-to --timeout", "SECONDS", "LLAMA_ARG_TIMEOUT", "longest wait for a client to send or to read; 0 is no limit (default: 600)", automatic(func(c *Config) *int { return &c.timeoutSeconds })},
}}

// setHosts refuses an empty host, which would open the server to every network.
func setHosts(c *Config, value string) error {
	c.Hosts = nil
	for _, host := range splitList(value) {
		if host = ExpandHome(strings.Trim(host, "[]")); host != "" && !slices.Contains(c.Hosts, host) {
			c.Hosts = append(c.Hosts, host)
		}
	}
	if c.Hosts == nil {
		return errors.New("must not be empty: 0.0.0.0 listens on every address")
	}
	return nil
}

// setCORSOrigins takes origins as browsers send them, since any other spelling would silently match nothing.
func setCORSOrigins(c *Config, value string) error {
	c.Server.CORS.Restricted, c.Server.CORS.Origins = true, nil
	switch origins := splitList(value); {
	case slices.Equal(origins, []string{"*"}):
		c.Server.CORS.Restricted = false
	case !slices.Equal(origins, []string{"localhost"}):
		for _, origin := range origins {
			origin = strings.TrimSuffix(origin, "/")
			if u, err := url.Parse(origin); err != nil || u.Host == "" || strings.Contains(u.Host, "*") || !strings.EqualFold(u.Scheme+"://"+u.Host, origin) {
				return errors.New("must be *, localhost, or origins such as https://app.example:8443")
			}
			c.Server.CORS.Origins = append(c.Server.CORS.Origins, strings.ToLower(origin))
		}
	}
	return nil
}

func (c *listenConfig) Timeout() time.Duration { return time.Duration(c.timeoutSeconds) * time.Second }

func IsSocket(host string) bool { return strings.HasSuffix(host, ".sock") }

// TCPHosts leaves the Unix sockets out.
func (c *listenConfig) TCPHosts() []string { return slices.DeleteFunc(slices.Clone(c.Hosts), IsSocket) }

// Address is where a client finds a server that has these flags.
func (c *listenConfig) Address() string {
	return net.JoinHostPort(append(c.TCPHosts(), c.Hosts...)[0], strconv.Itoa(c.Port))
}
