// The RPC backend may be a module or missing, so its functions cannot be linked.
#include "shim_guard.h"

#include <ggml-backend.h>

extern "C" ggml_backend_reg_t shim_rpc_backend(void) { return ggml_backend_reg_by_name("RPC"); }

extern "C" bool shim_rpc_add(const char *endpoint) {
    return guarded(false, [&] {
        auto add = (ggml_backend_reg_t(*)(const char *))ggml_backend_reg_get_proc_address(
            shim_rpc_backend(), "ggml_backend_rpc_add_server");
        ggml_backend_reg_t server = add ? add(endpoint) : nullptr;
        if (server) {
            ggml_backend_register(server);
        }
        return server != nullptr;
    });
}
