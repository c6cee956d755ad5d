// A Level Zero program with a tracer of its own, which must see its one allocation.
#include "check.hpp"
#include <layers/zel_tracing_api.h>
#include <ze_api.h>

int main() {
  CHECK(zeInit(0) == ZE_RESULT_SUCCESS);
  static int seen;
  zel_tracer_desc_t tracer_desc{ZEL_STRUCTURE_TYPE_TRACER_EXP_DESC, nullptr, &seen};
  zel_tracer_handle_t tracer;
  zel_core_callbacks_t callbacks{};
  callbacks.Mem.pfnAllocHostCb = [](ze_mem_alloc_host_params_t *, ze_result_t, void *, void **) { ++seen; };
  CHECK(!zelTracerCreate(&tracer_desc, &tracer) && !zelTracerSetEpilogues(tracer, &callbacks));
  CHECK(!zelTracerSetEnabled(tracer, true));

  uint32_t one = 1;
  ze_driver_handle_t driver;
  ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context;
  ze_host_mem_alloc_desc_t host_desc{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void *memory;
  CHECK(!zeDriverGet(&one, &driver) && !zeContextCreate(driver, &context_desc, &context));
  CHECK(!zeMemAllocHost(context, &host_desc, 64, 0, &memory) && !zeMemFree(context, memory));
  CHECK(zeMemFree(context, memory) != ZE_RESULT_SUCCESS); // @again
  CHECK(!zeContextDestroy(context) && seen == 1);
}
