// Plain Level Zero: a kernel, a fill, a copy and each way to wait for them. It is correct.
// With -DSTARTS_SYCL it first makes a SYCL queue, which starts syclscope's tracer.
#include "check.hpp"
#include "touch_spirv.hpp"
#include <initializer_list>
#include <ze_api.h>

#define ZE(call) CHECK((call) == ZE_RESULT_SUCCESS)

int main() {
#ifdef STARTS_SYCL
  sycl::queue starts_the_tracer;
#endif
  ZE(zeInit(ZE_INIT_FLAG_GPU_ONLY));
  uint32_t one = 1;
  ze_driver_handle_t driver;
  ZE(zeDriverGet(&one, &driver));
  ze_device_handle_t device;
  ZE(zeDeviceGet(driver, &one, &device));
  ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context;
  ZE(zeContextCreate(driver, &context_desc, &context));

  ze_device_mem_alloc_desc_t on_device{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  void *memory[3];
  for (int i = 0; i < 3; ++i) ZE(zeMemAllocDevice(context, &on_device, 101 + i, 0, device, &memory[i]));
  auto [a, b, c] = memory;

  ze_module_desc_t code{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV, sizeof TOUCH_SPIRV,
                        reinterpret_cast<const uint8_t *>(TOUCH_SPIRV)};
  ze_module_handle_t module;
  ZE(zeModuleCreate(context, device, &code, &module, nullptr));
  ze_kernel_desc_t named{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "touch"};
  ze_kernel_handle_t kernel;
  ZE(zeKernelCreate(module, &named, &kernel));
  TouchView view{b, {1, 2, 3}};
  const ze_group_count_t groups{1, 1, 1};
  ZE(zeKernelSetGroupSize(kernel, 1, 1, 1));
  ZE(zeKernelSetArgumentValue(kernel, 0, sizeof a, &a));
  ZE(zeKernelSetArgumentValue(kernel, 1, sizeof a, nullptr));
  ZE(zeKernelSetArgumentValue(kernel, 2, sizeof view, &view));
  ZE(zeKernelSetArgumentValue(kernel, 3, sizeof one, &one));

  ze_event_pool_desc_t pool_desc{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 2};
  ze_event_pool_handle_t pool;
  ZE(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
  ze_event_handle_t events[2];
  for (uint32_t i = 0; i < 2; ++i) {
    ze_event_desc_t event_desc{ZE_STRUCTURE_TYPE_EVENT_DESC, nullptr, i};
    ZE(zeEventCreate(pool, &event_desc, &events[i]));
  }

  ze_command_queue_desc_t queue_desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  queue_desc.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS;
  ze_command_list_handle_t immediate, list;
  ZE(zeCommandListCreateImmediate(context, device, &queue_desc, &immediate));
  ZE(zeCommandListAppendLaunchKernel(immediate, kernel, &groups, events[0], 0, nullptr)); // @launch
  ZE(zeCommandListAppendMemoryCopy(immediate, b, memory, sizeof memory, events[1], 1, events));
  ZE(zeEventHostSynchronize(events[1], UINT64_MAX));
  for (int poll = 0; poll < 1000 && !nothing_executes(); ++poll) ZE(zeEventQueryStatus(events[poll % 2]));

  // The other arguments stay as they were.
  ZE(zeKernelSetArgumentValue(kernel, 0, sizeof c, &c));
  ze_command_list_desc_t list_desc{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  ZE(zeCommandListCreate(context, device, &list_desc, &list));
  ZE(zeCommandListAppendLaunchKernel(list, kernel, &groups, nullptr, 0, nullptr));
  ZE(zeCommandListAppendBarrier(list, nullptr, 0, nullptr));
  ZE(zeCommandListAppendMemoryFill(list, c, &one, 1, 103, nullptr, 0, nullptr));
  ZE(zeCommandListClose(list));
  ze_command_queue_handle_t queue;
  ZE(zeCommandQueueCreate(context, device, &queue_desc, &queue));
  ze_fence_desc_t fence_desc{ZE_STRUCTURE_TYPE_FENCE_DESC};
  ze_fence_handle_t fence;
  ZE(zeFenceCreate(queue, &fence_desc, &fence));
  ZE(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
  ZE(zeFenceHostSynchronize(fence, UINT64_MAX));
  ZE(zeCommandQueueExecuteCommandLists(queue, 1, &list, nullptr));
  ZE(zeCommandQueueSynchronize(queue, UINT64_MAX));

  // Nothing waits for this fill but the free.
  ZE(zeCommandListAppendMemoryFill(immediate, a, &one, 1, 101, nullptr, 0, nullptr));
  ze_memory_free_ext_desc_t blocking{ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, nullptr,
                                     ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE};
  ZE(zeMemFreeExt(context, &blocking, a));
  for (void *rest : {b, c}) ZE(zeMemFree(context, rest));
  for (auto made : {immediate, list}) ZE(zeCommandListDestroy(made));
  for (auto event : events) ZE(zeEventDestroy(event));
  ZE(zeEventPoolDestroy(pool));
  ZE(zeFenceDestroy(fence));
  ZE(zeCommandQueueDestroy(queue));
  ZE(zeKernelDestroy(kernel));
  ZE(zeModuleDestroy(module));
  ZE(zeContextDestroy(context));
}
