package testkit

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StartDevice returns the address of an RPC server, which the engine takes for a GPU.
func StartDevice(t *testing.T) string {
	reference := os.Getenv("SIMMER_REFERENCE_SERVER")
	if reference == "" {
		t.Skip("this engine came without its servers")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	host, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(reference), "ggml-rpc-server"), "-H", host, "-p", port, "-t", "1", "-d", "CPU")
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
	return address
}
