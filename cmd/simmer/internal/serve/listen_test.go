package serve

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
)

func tryListening(t *testing.T, line string) ([]endpoint, error) {
	c, err := parseLine(line)
	require.NoError(t, err)
	endpoints, err := listen(c)
	for _, e := range endpoints {
		t.Cleanup(func() { _ = e.Close() })
	}
	return endpoints, err
}

// serveWith returns the URL of a web server with these flags.
func serveWith(t *testing.T, line string, handler http.HandlerFunc) string {
	endpoints, err := tryListening(t, "--port 0 "+line)
	require.NoError(t, err)
	c, _ := parseLine(line)
	web := newWebServer(c, handler)
	go func() { _ = web.Serve(endpoints[0]) }()
	t.Cleanup(func() { _ = web.Close() })
	return endpoints[0].url
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func post(t *testing.T, client *http.Client, url, body string) string {
	response, err := client.Post(url, "text/plain", strings.NewReader(body))
	require.NoError(t, err)
	reply, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return string(reply)
}

func TestHTTPS(t *testing.T) {
	// This server lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	url := serveWith(t, "--ssl-cert-file "+certFile+" --ssl-key-file "+keyFile, echo)
	require.Contains(t, url, "https://")
	require.Equal(t, "hello", post(t, lender.Client(), url, "hello"))

	_, err = tryListening(t, "--port 0 --ssl-cert-file "+certFile)
	require.ErrorContains(t, err, "needs both")
	_, err = tryListening(t, "--port 0 --ssl-cert-file "+keyFile+" --ssl-key-file "+certFile)
	require.ErrorContains(t, err, "switched")
}

func TestAUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's name must be short.
	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: "s.sock"})
	require.NoError(t, err)
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())

	require.Equal(t, "unix://s.sock", serveWith(t, "--host s.sock", echo))
	_, err = tryListening(t, "--host s.sock")
	require.ErrorContains(t, err, "in use")
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", "s.sock")
	}}}
	require.Equal(t, "hello", post(t, client, "http://localhost", "hello"))

	require.NoError(t, os.WriteFile("file.sock", nil, 0o600))
	_, err = tryListening(t, "--host file.sock")
	require.ErrorContains(t, err, "in use")
	require.FileExists(t, "file.sock")
}

func TestSeveralHostsShareAPortAndOpenTogether(t *testing.T) {
	if probe, err := net.Listen("tcp6", "[::1]:0"); err != nil || probe.Close() != nil {
		t.Skip("this machine has no IPv6")
	}
	t.Chdir(t.TempDir())
	endpoints, err := tryListening(t, "--port 0 --host unused.sock --host s.sock,127.0.0.1,[::1],127.0.0.1")
	require.NoError(t, err)
	require.Len(t, endpoints, 3)
	port := fmt.Sprint(endpoints[1].Addr().(*net.TCPAddr).Port)
	require.Equal(t, []string{"unix://s.sock", "http://127.0.0.1:" + port, "http://[::1]:" + port}, []string{endpoints[0].url, endpoints[1].url, endpoints[2].url})

	_, err = tryListening(t, "--host other.sock,::1 --port "+port)
	require.ErrorContains(t, err, "in use")
	require.NoFileExists(t, "other.sock")
}

func TestReusePort(t *testing.T) {
	first, err := tryListening(t, "--port 0 --reuse-port")
	require.NoError(t, err)
	samePort := fmt.Sprint("--port ", first[0].Addr().(*net.TCPAddr).Port)
	_, err = tryListening(t, samePort)
	require.ErrorContains(t, err, "in use")
	_, err = tryListening(t, samePort+" --reuse-port")
	require.NoError(t, err)
}

func TestTheTimeoutSparesLongWork(t *testing.T) {
	t.Parallel()
	url := serveWith(t, "-to 1", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for range 2 {
			select {
			case <-r.Context().Done():
				return
			case <-time.After(1200 * time.Millisecond):
				_, _ = w.Write(body)
				_ = http.NewResponseController(w).Flush()
			}
		}
	})
	require.Equal(t, "abab", post(t, http.DefaultClient, url, "ab"))
}

func TestTheTimeoutEndsAStalledClient(t *testing.T) {
	t.Parallel()
	failures := make(chan error)
	url := serveWith(t, "-to 1", func(w http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		for err == nil {
			_, err = w.Write(make([]byte, 1<<20))
		}
		failures <- err
	})
	// One client never finishes its body, and the other never reads.
	for _, length := range []int{10, 0} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length)
		require.NoError(t, err)
	}
	require.ErrorIs(t, <-failures, os.ErrDeadlineExceeded)
	require.ErrorIs(t, <-failures, os.ErrDeadlineExceeded)
}

func TestOnlyLoopbackAndSocketsAreUnexposed(t *testing.T) {
	for address, exposed := range map[string]bool{"127.0.0.1": false, "::1": false, "0.0.0.0": true, "::": true, "192.0.2.1": true} {
		require.Equal(t, exposed, isExposed(&net.TCPAddr{IP: net.ParseIP(address)}), address)
	}
	require.False(t, isExposed(&net.UnixAddr{Name: "simmer.sock"}))
}

func parseLine(line string) (*flags.Config, error) {
	return flags.Parse(strings.Fields(line), func(string) string { return "" })
}
