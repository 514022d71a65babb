package tests

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// lastStage returns the instructions after a Dockerfile's last FROM.
func lastStage(t *testing.T, file string) string {
	text, err := os.ReadFile(testkit.Path(t, file))
	require.NoError(t, err)
	stages := regexp.MustCompile(`(?m)^FROM .*$`).Split(string(text), -1)
	return stages[len(stages)-1]
}

func TestBothImagesRunAlike(t *testing.T) {
	require.Equal(t, lastStage(t, "Dockerfile.cpu"), lastStage(t, "Dockerfile.cuda"))
}

// buildImage runs the images' steps into root, but for those that install the system's packages.
func buildImage(t *testing.T, clone, root string) {
	steps := []string{"engine", "install"}
	if os.Geteuid() == 0 {
		steps = append(steps, "volumes")
	}
	for _, step := range steps {
		runIn(t, clone, "env", "DESTDIR="+root, "scripts/image.sh", step)
	}
}

// runImage starts the server as Docker would, from what the Dockerfile says, with its paths moved under root.
func runImage(t *testing.T, root string) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("only root on Linux can become the image's user")
	}
	needProgram(t, "setpriv")
	argument := func(instruction string) string {
		match := regexp.MustCompile(`(?m)^` + instruction + ` (.*)$`).FindStringSubmatch(lastStage(t, "Dockerfile.cpu"))
		require.NotNil(t, match, instruction)
		return match[1]
	}
	var entrypoint, healthCheck []string
	require.NoError(t, json.Unmarshal([]byte(argument("ENTRYPOINT")), &entrypoint))
	require.NoError(t, json.Unmarshal([]byte(argument("HEALTHCHECK .*CMD")), &healthCheck))
	user, group, _ := strings.Cut(argument("USER"), ":")
	args := []string{"--reuid", user, "--regid", group, "--clear-groups", "/usr/bin/env", "HOME=/"}
	for variable := range strings.FieldsSeq(argument("ENV")) {
		args = append(args, strings.Replace(variable, "=/", "="+root+"/", 1))
	}
	hub := startHub(t, "tiny-F16.gguf")
	args = append(args, "HF_ENDPOINT="+hub.URL, "LLAMA_ARG_HF_REPO=org/tiny:f16", root+entrypoint[0], "-c", "1024", "-t", "1", "--host", "127.0.0.1")
	t.Chdir(root + argument("WORKDIR"))

	server := launch(t, "setpriv", "/", args)
	checkHealth := func() error {
		check := command(testkit.Path(t, filepath.Join("scripts", healthCheck[0])), "/", healthCheck[1:]...)
		check.Env = append(check.Env, "PATH="+os.Getenv("PATH"), "LLAMA_ARG_PORT="+server.URL[strings.LastIndex(server.URL, ":")+1:])
		return check.Run()
	}
	require.NoError(t, checkHealth())
	requireColdThenWarm(t, server)
	hub.Close()
	server = server.restart(syscall.SIGTERM)
	require.EqualValues(t, 599, cachedOf600(server), "the volumes keep the model and the cache")
	server.stop(syscall.SIGTERM)
	require.Error(t, checkHealth())
}
