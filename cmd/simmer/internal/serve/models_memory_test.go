package serve

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestWhetherAModelFitsOnItsDevice(t *testing.T) {
	// The engine never forgets a device, so the other tests are spared it by a process of its own.
	const variable = "SIMMER_TEST_DEVICE"
	if os.Getenv(variable) == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+testkit.StartDevice(t))
		output, err := child.CombinedOutput()
		require.NoError(t, err, string(output))
		require.Contains(t, string(output), "--- PASS: "+t.Name())
		return
	}
	_, err := parseLine("--rpc " + os.Getenv(variable))
	require.NoError(t, err)
	const noRoom = "--models-memory-margin 2000000000"
	for line, fits := range map[string]bool{
		"--models-memory-margin 1": true, "--models-memory-margin 1 -ngl 2 -c 512": true,
		noRoom: false, noRoom + " -ngl all -c 512": false, noRoom + " -ngl 2": false, noRoom + " -ngl 0": true, noRoom + " -dev none": true,
	} {
		c, err := parseLine(line)
		require.NoError(t, err)
		c.ModelPath = testkit.Model(t, "dense")
		require.Equal(t, fits, newSource(c).Fits(t.Context()), line)
	}
	for line, margin := range map[string]int64{"--models-memory-margin 2048": 2 << 30, "--models-memory-margin 1": 1 << 30, noRoom + " -ngl 0": 1 << 30} {
		c, err := parseLine(line)
		require.NoError(t, err)
		require.Equal(t, []int64{margin}, fitLimits(c).Margins, line)
	}
}
