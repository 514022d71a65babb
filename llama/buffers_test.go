package llama

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBuffersAreSummedByPlace(t *testing.T) {
	require.Equal(t, "330.5 MiB in RAM, 4520.0 MiB on CUDA0, 12.0 MiB on RPC0[10.0.0.2:50052]", describeBuffers(`
load_tensors:   CPU_Mapped model buffer size =   300.25 MiB
load_tensors:        CUDA0 model buffer size =  3000.00 MiB
load_tensors: RPC0[10.0.0.2:50052] model buffer size =    12.00 MiB
llama_kv_cache:      CUDA0 KV buffer size =  1000.00 MiB
llama_memory_recurrent:  CUDA_Host RS buffer size =    30.25 MiB
llama_dsv4_comp_state:      CUDA0 DSV4 csa state buffer size =     8.00 MiB
impl:      CUDA0 MoE cache size =   512.00 MiB for 9000.00 MiB of host experts, 0% of the misses on the CPU
sched_reserve:      CUDA0 compute buffer size =   99.00 MiB`))
}

func TestAnRPCServerIsCheckedBeforeTheEngineMeetsIt(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	endpoint := listener.Addr().String()
	require.NoError(t, reachRPCServer(endpoint))
	require.NoError(t, listener.Close())
	require.ErrorContains(t, reachRPCServer(endpoint), "refused")
	for _, bad := range []string{"", "box", ":50052"} {
		require.ErrorContains(t, reachRPCServer(bad), "HOST:PORT")
	}

	cause := "has no RPC backend"
	if slices.Contains(Engine().Backends, "RPC") {
		cause = "refused"
	}
	require.ErrorContains(t, AddRPCServer(endpoint), cause)
}
