package bench

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// deployment matches the variables that are meant for the machine's real server.
var deployment = regexp.MustCompile(`^(SIMMER_CACHE_REMOTE|LLAMA_ARG_API_PREFIX|LLAMA_ARG_SSL_)`)

// process is a server that the benchmark started.
type process struct {
	pid    int
	log    string
	exited chan struct{}
}

// start runs the target's command on a free port, and waits until it serves.
func (t *target) start(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	_ = listener.Close()
	log, err := os.Create(filepath.Join(t.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	command := exec.Command(t.Command[0], slices.Concat(t.Command[1:], []string{"--host", host, "--port", port})...)
	// Other programs would refuse the flag. The folder lasts for all runs, so that the model is hashed once.
	command.Env = append(slices.DeleteFunc(os.Environ(), deployment.MatchString), "SIMMER_CACHE_DIR="+filepath.Join(t.dir, "cache"))
	command.Stdout, command.Stderr = log, log
	// The program may be a script that starts the server.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	p := &process{pid: command.Process.Pid, log: log.Name(), exited: make(chan struct{})}
	t.process, t.server.URL = p, "http://"+net.JoinHostPort(host, port)
	go func() {
		_ = command.Wait()
		close(p.exited)
	}()
	for {
		if _, err := t.call(ctx, "/health", ""); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return fmt.Errorf("the server did not start (%s)", command.ProcessState)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// restart stops the server as a service manager would, and starts it again.
func (t *target) restart(ctx context.Context) error {
	const patience = 90 * time.Second
	_ = syscall.Kill(-t.process.pid, syscall.SIGTERM)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.process.exited:
	case <-time.After(patience):
	}
	t.kill()
	return t.start(ctx)
}

func (t *target) kill() {
	if t.process != nil {
		_ = syscall.Kill(-t.process.pid, syscall.SIGKILL)
		<-t.process.exited
		t.process = nil
	}
}

// lastWords is the end of the log of a server that has died, and otherwise empty.
func (p *process) lastWords() string {
	const mostLines = 8
	select {
	case <-p.exited:
	// Its connections close a moment before it is reaped.
	case <-time.After(200 * time.Millisecond):
		return ""
	}
	data, _ := os.ReadFile(p.log)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return "; its log ends:\n    " + strings.Join(lines[max(0, len(lines)-mostLines):], "\n    ")
}

// devices returns the GPUs that the target's program sees.
func (t *target) devices(ctx context.Context) (found []string) {
	output, _ := exec.CommandContext(ctx, t.Command[0], "--list-devices").Output()
	_, list, _ := strings.Cut(string(output), "Available devices:\n")
	for line := range strings.Lines(list) {
		if strings.Contains(line, ": ") {
			found = append(found, strings.TrimSpace(line))
		}
	}
	return found
}
