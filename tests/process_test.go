// Package tests runs bin/simmer as users do, beside llama-server where there is one.
package tests

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

type object = testkit.Object

var message = testkit.Message

const chatRoute = "/v1/chat/completions"

// process is a running server.
type process struct {
	testkit.Client
	command *exec.Cmd
	args    []string
	home    string
	log     logFile
	exited  chan struct{}
}

// command gives a program a home of its own and no other variable, so that it must find its libraries itself.
func command(program, home string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"HOME=" + home}
	return cmd
}

func simmerBinary(t testing.TB) string { return testkit.Path(t, "bin/simmer") }

func startSimmer(t testing.TB, model string, args ...string) *process {
	t.Helper()
	return launch(t, simmerBinary(t), t.TempDir(), append([]string{"-m", testkit.Model(t, model)}, args...))
}

func startReference(t testing.TB, model string, args ...string) *process {
	t.Helper()
	reference := os.Getenv("SIMMER_REFERENCE_SERVER")
	if reference == "" {
		t.Skip("this engine came without llama-server")
	}
	// Simmer names a model after its file, and llama-server after its whole path.
	return launch(t, reference, t.TempDir(), append([]string{"-m", testkit.Model(t, model), "--alias", model + ".gguf"}, args...))
}

func launch(t testing.TB, program, home string, args []string) *process {
	t.Helper()
	p := spawn(t, program, home, args)
	require.True(t, p.awaitHealth(), "%s exited:\n%s", program, p.log)
	return p
}

// spawn starts a server on a free port, and does not wait for it.
func spawn(t testing.TB, program, home string, args []string) *process {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	require.NoError(t, listener.Close())
	return spawnOn(t, port, program, home, args)
}

func spawnOn(t testing.TB, port, program, home string, args []string) *process {
	t.Helper()
	p := &process{
		Client:  testkit.Client{T: t, URL: "http://127.0.0.1:" + port},
		command: command(program, home, slices.Concat(args, []string{"--port", port})...),
		args:    args, home: home, log: newLogFile(t), exited: make(chan struct{}),
	}
	if _, isTest := t.(*testing.T); isTest {
		// Tests run side by side, and the engine's threads crawl if they spin while others have the cores.
		p.command.Env = append(p.command.Env, "OMP_WAIT_POLICY=passive")
	}
	p.command.Stdout, p.command.Stderr = p.log.file, p.log.file
	require.NoError(t, p.command.Start())
	go func() {
		_ = p.command.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	return p
}

// awaitHealth reports false if the server exits first.
func (p *process) awaitHealth() bool {
	for deadline := time.Now().Add(2 * time.Minute); !p.healthy(); time.Sleep(10 * time.Millisecond) {
		select {
		case <-p.exited:
			return false
		default:
			require.True(p.T, time.Now().Before(deadline), p.log)
		}
	}
	return true
}

// awaitListening waits for the last line of Simmer's start-up, which can follow its first healthy reply.
func (p *process) awaitListening() {
	require.Eventually(p.T, func() bool { return strings.Contains(p.log.String(), "listening on") }, time.Minute, time.Millisecond)
}

func (p *process) healthy() bool {
	response, err := http.Get(p.URL + "/health")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal)
	<-p.exited
}

// restart returns a new server with the same flags and home.
func (p *process) restart(signal syscall.Signal) *process {
	p.stop(signal)
	if signal == syscall.SIGTERM {
		require.Zero(p.T, p.command.ProcessState.ExitCode(), p.log)
	}
	return launch(p.T, p.command.Path, p.home, p.args)
}
