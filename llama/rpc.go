package llama

// #include <stdlib.h>
// #include <ggml-backend.h>
//
// ggml_backend_reg_t shim_rpc_backend(void);
// bool shim_rpc_add(const char *endpoint);
import "C"

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
	"unsafe"
)

const rpcDialTimeout = 5 * time.Second

// rpcServers are those that the engine has been given. It cannot forget one.
var rpcServers sync.Map

// AddRPCServer adds the devices of the rpc-server at HOST:PORT to the engine, for the rest of the process.
// Call it before any model is loaded. The engine ends the process if it later loses that server.
func AddRPCServer(endpoint string) error {
	initEngine()
	if C.shim_rpc_backend() == nil {
		return fmt.Errorf("this llama.cpp, %s, has no RPC backend: use one built from source, or with -DGGML_RPC=ON", engineBuild)
	}
	if _, added := rpcServers.Load(endpoint); added {
		return nil
	}
	if err := reachRPCServer(endpoint); err != nil {
		return err
	}
	name := C.CString(endpoint)
	defer C.free(unsafe.Pointer(name))
	var added C.bool
	record(func() { added = C.shim_rpc_add(name) })
	if !added {
		return fmt.Errorf("%s is not an rpc-server of this llama.cpp: %w", endpoint, takeEngineError())
	}
	rpcServers.Store(endpoint, true)
	engineInfo.Store(nil)
	return nil
}

// reachRPCServer connects as the engine will, since some engines abort when they cannot.
func reachRPCServer(endpoint string) error {
	if host, _, err := net.SplitHostPort(endpoint); err != nil || host == "" {
		return errors.New("an RPC server must be HOST:PORT")
	}
	connection, err := net.DialTimeout("tcp4", endpoint, rpcDialTimeout)
	if err != nil {
		return err
	}
	return connection.Close()
}

func isRPC(device C.ggml_backend_dev_t) bool {
	return C.GoString(C.ggml_backend_reg_name(C.ggml_backend_dev_backend_reg(device))) == "RPC"
}
