package serve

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
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"simmer/cmd/simmer/internal/flags"
)

// An endpoint is one of the places where the server listens.
type endpoint struct {
	net.Listener
	url string
}

// listen opens every host or none. With --port 0, all take the port that the first was given.
func listen(c *flags.Config) (endpoints []endpoint, err error) {
	secure, err := loadTLS(c)
	if err != nil {
		return nil, err
	}
	port := c.Port
	for _, host := range c.Hosts {
		var listener net.Listener
		if flags.IsSocket(host) {
			listener, err = listenOnSocket(host)
		} else if listener, err = listenOnPort(c, host, port); err == nil {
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

func newEndpoint(c *flags.Config, listener net.Listener, secure *tls.Config) endpoint {
	scheme := "http"
	if listener.Addr().Network() == "unix" {
		scheme = "unix"
	}
	if isExposed(listener.Addr()) && !c.Server.HasKeys() {
		slog.Warn("anyone who can reach " + listener.Addr().String() + " can use the model and see excerpts of prompts: set --api-key")
	}
	if c.Timeout() > 0 {
		listener = impatientListener{listener, c.Timeout()}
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
func loadTLS(c *flags.Config) (*tls.Config, error) {
	if c.CertFile == "" && c.KeyFile == "" {
		return nil, nil
	}
	if c.CertFile == "" || c.KeyFile == "" {
		return nil, errors.New("HTTPS needs both --ssl-cert-file and --ssl-key-file")
	}
	cert, certErr := flags.ReadText(c.CertFile)
	key, keyErr := flags.ReadText(c.KeyFile)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("--ssl-cert-file and --ssl-key-file: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

func listenOnPort(c *flags.Config, host string, port int) (net.Listener, error) {
	var options net.ListenConfig
	if c.ReusePort {
		options.Control = func(_, _ string, socket syscall.RawConn) (err error) {
			controlErr := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
			return cmp.Or(controlErr, err)
		}
	}
	network := "tcp"
	// Alone, 0.0.0.0 and :: each take both families, so beside other addresses they would collide.
	if ip, err := netip.ParseAddr(host); err == nil && len(c.TCPHosts()) > 1 {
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
