package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type listenConfig struct {
	hosts             []string
	port              int
	reusePort         bool
	certFile, keyFile string
	timeoutSeconds    int
}

var defaultListenConfig = listenConfig{hosts: []string{"127.0.0.1"}, port: 8080, timeoutSeconds: 600}

var listenFlags = flagGroup{"Server", []flag{
	{"--host", "HOSTS", "LLAMA_ARG_HOST", "addresses to listen on, or Unix sockets whose names end in .sock, comma-separated (default: 127.0.0.1)", setHosts},
	{"--port", "PORT", "LLAMA_ARG_PORT", "port to listen on; 0 takes a free one (default: 8080)", integer(0, func(c *config) *int { return &c.port })},
	{"--reuse-port", "", "LLAMA_ARG_REUSE_PORT", "let several servers listen on one port", toggle(func(c *config) *bool { return &c.reusePort }, true)},
	{"--api-key", "KEYS", "LLAMA_API_KEY", "keys to require, comma-separated; each has a cache of its own", list(func(c *config) *[]string { return &c.server.APIKeys })},
	{"--api-key-file", "FILE", "LLAMA_ARG_API_KEY_FILE", "more keys, one on each line; # begins a comment", fromFile(addKeyLines)},
	{"--shared-cache", "", "SIMMER_SHARED_CACHE", "let all keys share the cache, slots, stored responses and explanations", toggle(func(c *config) *bool { return &c.server.SharedCache }, true)},
	{"--allowed-hosts", "NAMES", "SIMMER_ALLOWED_HOSTS", "public host names under which /cache shows prompts without a key, comma-separated", list(func(c *config) *[]string { return &c.server.AllowedHosts })},
	{"--cors-origins", "ORIGINS", "LLAMA_ARG_CORS_ORIGINS", "origins whose pages may use the API, comma-separated: * for any, or localhost for the server's own pages alone (default: *)", setCORSOrigins},
	{"--cors-methods", "METHODS", "LLAMA_ARG_CORS_METHODS", "methods that those pages may use, comma-separated (default: GET, POST, DELETE, OPTIONS)", list(func(c *config) *[]string { return &c.server.CORS.Methods })},
	{"--cors-headers", "HEADERS", "LLAMA_ARG_CORS_HEADERS", "headers that they may send, comma-separated (default: any)", list(func(c *config) *[]string { return &c.server.CORS.Headers })},
	{"--cors-credentials | --no-cors-credentials", "", "LLAMA_ARG_CORS_CREDENTIALS", "let them send cookies and other credentials of the browser (default: on)", toggle(func(c *config) *bool { return &c.server.CORS.NoCredentials }, false)},
	{"--max-requests", "N", "SIMMER_MAX_REQUESTS", "most requests that run or wait at once; more get a 503 (default: 1024)", integer(1, func(c *config) *int { return &c.server.MaxRequests })},
	{"--ssl-cert-file", "FILE", "LLAMA_ARG_SSL_CERT_FILE", "certificate chain in PEM, to serve HTTPS", path(func(c *config) *string { return &c.certFile })},
	{"--ssl-key-file", "FILE", "LLAMA_ARG_SSL_KEY_FILE", "its private key in PEM", path(func(c *config) *string { return &c.keyFile })},
	{"-to --timeout", "SECONDS", "LLAMA_ARG_TIMEOUT", "longest wait for a client to send or to read; 0 is no limit (default: 600)", automatic(func(c *config) *int { return &c.timeoutSeconds })},
}}

// setHosts refuses an empty host, which would open the server to every network.
func setHosts(c *config, value string) error {
	c.hosts = nil
	for _, host := range splitList(value) {
		if host = expandHome(strings.Trim(host, "[]")); host != "" && !slices.Contains(c.hosts, host) {
			c.hosts = append(c.hosts, host)
		}
	}
	if c.hosts == nil {
		return errors.New("must not be empty: 0.0.0.0 listens on every address")
	}
	return nil
}

// setCORSOrigins takes origins as browsers send them, since any other spelling would silently match nothing.
func setCORSOrigins(c *config, value string) error {
	c.server.CORS.Restricted, c.server.CORS.Origins = true, nil
	switch origins := splitList(value); {
	case slices.Equal(origins, []string{"*"}):
		c.server.CORS.Restricted = false
	case !slices.Equal(origins, []string{"localhost"}):
		for _, origin := range origins {
			origin = strings.TrimSuffix(origin, "/")
			if u, err := url.Parse(origin); err != nil || u.Host == "" || strings.Contains(u.Host, "*") || !strings.EqualFold(u.Scheme+"://"+u.Host, origin) {
				return errors.New("must be *, localhost, or origins such as https://app.example:8443")
			}
			c.server.CORS.Origins = append(c.server.CORS.Origins, strings.ToLower(origin))
		}
	}
	return nil
}

var keyComment = regexp.MustCompile(`(^|\s)#.*`)

func addKeyLines(c *config, content string) error {
	before := len(c.server.APIKeys)
	for line := range strings.FieldsFuncSeq(content, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if key := strings.TrimSpace(keyComment.ReplaceAllString(line, "")); key != "" {
			c.server.APIKeys = append(c.server.APIKeys, key)
		}
	}
	if len(c.server.APIKeys) == before {
		return errors.New("the file has no key, so the server would be open")
	}
	return nil
}

func (c *listenConfig) timeout() time.Duration { return time.Duration(c.timeoutSeconds) * time.Second }

func isSocket(host string) bool { return strings.HasSuffix(host, ".sock") }

// tcpHosts leaves the Unix sockets out.
func (c *listenConfig) tcpHosts() []string { return slices.DeleteFunc(slices.Clone(c.hosts), isSocket) }

// address is where a client finds a server that has these flags.
func (c *listenConfig) address() string {
	return net.JoinHostPort(append(c.tcpHosts(), c.hosts...)[0], strconv.Itoa(c.port))
}

// An endpoint is one of the places where the server listens.
type endpoint struct {
	net.Listener
	url string
}

// listen opens every host or none. With --port 0, all take the port that the first was given.
func listen(c *config) (endpoints []endpoint, err error) {
	secure, err := c.loadTLS()
	if err != nil {
		return nil, err
	}
	port := c.port
	for _, host := range c.hosts {
		var listener net.Listener
		if isSocket(host) {
			listener, err = listenOnSocket(host)
		} else if listener, err = c.listenOnPort(host, port); err == nil {
			port = listener.Addr().(*net.TCPAddr).Port
		}
		if err != nil {
			for _, e := range endpoints {
				_ = e.Close()
			}
			return nil, err
		}
		endpoints = append(endpoints, newEndpoint(c, listener, secure))
	}
	return endpoints, nil
}

func newEndpoint(c *config, listener net.Listener, secure *tls.Config) endpoint {
	scheme := "http"
	if listener.Addr().Network() == "unix" {
		scheme = "unix"
	}
	if isExposed(listener.Addr()) && len(c.server.APIKeys) == 0 {
		slog.Warn("anyone who can reach " + listener.Addr().String() + " can use the model and see excerpts of prompts: set --api-key")
	}
	if c.timeout() > 0 {
		listener = impatientListener{listener, c.timeout()}
	}
	if secure != nil {
		listener, scheme = tls.NewListener(listener, secure), strings.Replace(scheme, "http", "https", 1)
	}
	return endpoint{listener, scheme + "://" + listener.Addr().String()}
}

func isExposed(address net.Addr) bool {
	tcp, isTCP := address.(*net.TCPAddr)
	return isTCP && !tcp.IP.IsLoopback()
}

// loadTLS returns nil for plain HTTP.
func (c *listenConfig) loadTLS() (*tls.Config, error) {
	if c.certFile == "" && c.keyFile == "" {
		return nil, nil
	}
	if c.certFile == "" || c.keyFile == "" {
		return nil, errors.New("HTTPS needs both --ssl-cert-file and --ssl-key-file")
	}
	cert, certErr := readText(c.certFile)
	key, keyErr := readText(c.keyFile)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("--ssl-cert-file and --ssl-key-file: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

func (c *listenConfig) listenOnPort(host string, port int) (net.Listener, error) {
	var options net.ListenConfig
	if c.reusePort {
		options.Control = func(_, _ string, socket syscall.RawConn) (err error) {
			controlErr := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
			return cmp.Or(controlErr, err)
		}
	}
	network := "tcp"
	// Alone, 0.0.0.0 and :: each take both families, so beside other addresses they would collide.
	if ip, err := netip.ParseAddr(host); err == nil && len(c.tcpHosts()) > 1 {
		network = map[bool]string{true: "tcp4", false: "tcp6"}[ip.Unmap().Is4()]
	}
	return options.Listen(context.Background(), network, net.JoinHostPort(host, strconv.Itoa(port)))
}

// listenOnSocket replaces a socket that a killed server left behind, but no other file.
func listenOnSocket(name string) (net.Listener, error) {
	if info, err := os.Lstat(name); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", name); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(name) // Listen reports it if this fails.
		}
	}
	return net.Listen("unix", name)
}
