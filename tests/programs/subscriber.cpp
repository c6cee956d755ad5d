// Another tool: an XPTI subscriber on the streams that syclscope reads.
// Its callbacks are empty, unless it is built with COUNT. With DEBUG_STREAM it listens on ur.call.debug.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <limits>
#include <string_view>
#include <xpti/xpti_trace_framework.h>

static std::atomic<int> device_allocations;

static void on_event(uint16_t type, xpti_td *, xpti_td *, uint64_t, const void *data) {
#ifdef COUNT
  if (type == xpti::trace_function_with_args_end)
    device_allocations +=
        std::string_view(static_cast<const xpti::function_with_args_t *>(data)->function_name) == "urUSMDeviceAlloc";
#endif
}

extern "C" void xptiTraceInit(unsigned, unsigned, const char *, const char *name) {
  void *framework = dlopen(std::getenv("XPTI_FRAMEWORK_DISPATCHER"), RTLD_NOW);
  auto register_stream = reinterpret_cast<decltype(&xptiRegisterStream)>(dlsym(framework, "xptiRegisterStream"));
  auto register_callback = reinterpret_cast<decltype(&xptiRegisterCallback)>(dlsym(framework, "xptiRegisterCallback"));
  auto listen = [&](std::string_view stream, uint16_t first, uint16_t last) {
    for (uint16_t type = first; stream == name && type <= last; ++type)
      register_callback(register_stream(name), type, on_event);
  };
  listen("ur.call", 28, 29);
  listen("sycl.experimental.mem_alloc", 32, 35);
  listen("sycl.experimental.buffer", 36, 40);
#ifdef DEBUG_STREAM
  listen("ur.call.debug", 28, 29);
#endif
}

extern "C" void xptiTraceFinish(const char *name) {
#ifdef COUNT
  if (std::string_view(name) == "sycl")
    std::fprintf(stderr, "the other tool saw %d device allocations\n", device_allocations.load());
#endif
}
