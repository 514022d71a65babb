package tests

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

const (
	storeKey, storeSecret = "fleet", "fleet-secret"
	storeBucket           = "cache"
)

func fleetProgram(t testing.TB, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("SIMMER_FLEET") == "" {
		t.Skipf("%s is not on the PATH", name)
	}
	require.NoError(t, err)
	return path
}

// freePorts returns n different ports.
func freePorts(t testing.TB, n int) (ports []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// daemon starts a program that is to listen on port, and waits until it is ready.
func daemon(t testing.TB, cmd *exec.Cmd, port string, ready func(*process) bool) *process {
	p := &process{Client: testkit.Client{T: t, URL: "http://127.0.0.1:" + port}, command: cmd, log: newLogFile(t), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p.log.file, p.log.file
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { p.stop(syscall.SIGKILL) })
	require.Eventually(t, func() bool { return ready(p) }, 3*time.Minute, 100*time.Millisecond, p.log)
	return p
}

// store is SeaweedFS with one bucket.
type store struct {
	*process
	s3 *minio.Client
}

func startStore(t testing.TB) store {
	dir, ports := t.TempDir(), freePorts(t, 8)
	identities := fmt.Sprintf(`{"identities": [{"name": "fleet", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, storeKey, storeSecret)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := strings.Fields("server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -dir=. -volume.max=16 " +
		"-master.volumeSizeLimitMB=256 -volume.minFreeSpace=1MiB -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0")
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	weed := command(fleetProgram(t, "weed"), dir, args...)
	weed.Dir = dir
	s3, err := minio.New("127.0.0.1:"+ports[0], &minio.Options{Creds: credentials.NewStaticV4(storeKey, storeSecret, ""), Region: "us-east-1", MaxRetries: 1})
	require.NoError(t, err)
	return store{s3: s3, process: daemon(t, weed, ports[0], func(*process) bool {
		_ = s3.MakeBucket(t.Context(), storeBucket, minio.MakeBucketOptions{})
		// SeaweedFS takes its first write at once, and stalls the next until it has been up for some 15 seconds.
		for range 2 {
			if _, err := s3.PutObject(t.Context(), storeBucket, "ready", strings.NewReader("1"), 1, minio.PutObjectOptions{}); err != nil {
				return false
			}
		}
		return true
	})}
}

// replica starts a server with a disk of its own, and waits until it has reached the store.
func (s store) replica(t testing.TB, model string, args ...string) *process {
	port := freePorts(t, 1)[0]
	cmd := command(simmerBinary(t), t.TempDir(), slices.Concat(
		[]string{"-m", testkit.Model(t, model), "-t", "1", "-c", "8192", "--port", port, "--cache-remote", "s3://" + storeBucket + "/fleet"}, args)...)
	cmd.Env = append(cmd.Env, "AWS_ENDPOINT_URL="+s.URL, "AWS_ACCESS_KEY_ID="+storeKey, "AWS_SECRET_ACCESS_KEY="+storeSecret, "AWS_EC2_METADATA_DISABLED=true")
	return daemon(t, cmd, port, func(p *process) bool {
		return p.healthy() && strings.Contains(p.log.String(), "the remote cache is on")
	})
}

// startHAProxy runs the shipped configuration.
func startHAProxy(t testing.TB, first, second string) *process {
	port := freePorts(t, 1)[0]
	cmd := command(fleetProgram(t, "haproxy"), t.TempDir(), "-f", testkit.Path(t, "deploy/haproxy.cfg"))
	cmd.Env = append(cmd.Env, "FLEET_BIND=127.0.0.1:"+port,
		"FLEET_REPLICA_1="+strings.TrimPrefix(first, "http://"), "FLEET_REPLICA_2="+strings.TrimPrefix(second, "http://"))
	return daemon(t, cmd, port, (*process).healthy)
}

// replicaOf names the replica that has answered.
func replicaOf(t testing.TB, response *http.Response) string {
	require.Equal(t, http.StatusOK, response.StatusCode)
	return response.Header.Get("x-replica")
}
