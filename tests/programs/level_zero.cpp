// level_zero [leak]: plain Level Zero. Creates one object of every kind, uses them, and destroys
// them, or with `leak` destroys none. Memory: 4096 device, 8192 host, 16384 shared, 2 MiB physical,
// and a 1024-byte image.
#include "check.hpp"
#include <cstring>
#include <ze_api.h>

#define ZE(call) CHECK((call) == ZE_RESULT_SUCCESS)

// SPIR-V for `kernel void nop() {}`.
const uint32_t spirv[] = {
    0x07230203, 0x00010000, 0, 5, 0, // header
    0x00020011, 4,                   // OpCapability Addresses
    0x00020011, 6,                   // OpCapability Kernel
    0x0003000e, 2, 2,                // OpMemoryModel Physical64 OpenCL
    0x0004000f, 6, 3, 0x00706f6e,    // OpEntryPoint Kernel %3 "nop"
    0x00020013, 1,                   // %1 = OpTypeVoid
    0x00030021, 2, 1,                // %2 = OpTypeFunction %1
    0x00050036, 1, 3, 0, 2,          // %3 = OpFunction %1 None %2
    0x000200f8, 4,                   // %4 = OpLabel
    0x000100fd,                      // OpReturn
    0x00010038,                      // OpFunctionEnd
};

int main(int argc, char **argv) {
  ZE(zeInit(ZE_INIT_FLAG_GPU_ONLY));
  uint32_t one = 1;
  ze_driver_handle_t driver;
  ZE(zeDriverGet(&one, &driver));
  ze_device_handle_t device;
  ZE(zeDeviceGet(driver, &one, &device));

  ze_context_desc_t context_desc{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context;
  ZE(zeContextCreate(driver, &context_desc, &context));
  ze_command_queue_desc_t queue_desc{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  ze_command_queue_handle_t queue;
  ZE(zeCommandQueueCreate(context, device, &queue_desc, &queue));
  ze_command_list_desc_t list_desc{ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  ze_command_list_handle_t list;
  ZE(zeCommandListCreate(context, device, &list_desc, &list));
  ze_fence_desc_t fence_desc{ZE_STRUCTURE_TYPE_FENCE_DESC};
  ze_fence_handle_t fence;
  ZE(zeFenceCreate(queue, &fence_desc, &fence));
  ze_event_pool_desc_t pool_desc{ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr,
                                 ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
  ze_event_pool_handle_t pool;
  ZE(zeEventPoolCreate(context, &pool_desc, 1, &device, &pool));
  ze_event_desc_t event_desc{ZE_STRUCTURE_TYPE_EVENT_DESC};
  ze_event_handle_t event;
  ZE(zeEventCreate(pool, &event_desc, &event));

  ze_module_desc_t module_desc{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV,
                               sizeof spirv, reinterpret_cast<const uint8_t *>(spirv)};
  ze_module_handle_t module;
  ZE(zeModuleCreate(context, device, &module_desc, &module, nullptr));
  ze_kernel_desc_t kernel_desc{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "nop"};
  ze_kernel_handle_t kernel;
  ZE(zeKernelCreate(module, &kernel_desc, &kernel));

  ze_image_desc_t image_desc{ZE_STRUCTURE_TYPE_IMAGE_DESC};
  image_desc.type = ZE_IMAGE_TYPE_2D;
  image_desc.format = {ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, ZE_IMAGE_FORMAT_TYPE_UINT,
                       ZE_IMAGE_FORMAT_SWIZZLE_R,      ZE_IMAGE_FORMAT_SWIZZLE_G,
                       ZE_IMAGE_FORMAT_SWIZZLE_B,      ZE_IMAGE_FORMAT_SWIZZLE_A};
  image_desc.width = image_desc.height = 16;
  image_desc.depth = 1;
  ze_image_handle_t image;
  ZE(zeImageCreate(context, device, &image_desc, &image));
  ze_sampler_desc_t sampler_desc{ZE_STRUCTURE_TYPE_SAMPLER_DESC};
  ze_sampler_handle_t sampler;
  ZE(zeSamplerCreate(context, device, &sampler_desc, &sampler));

  ze_physical_mem_desc_t physical_desc{ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, nullptr, 0, 2 << 20};
  ze_physical_mem_handle_t physical;
  ZE(zePhysicalMemCreate(context, device, &physical_desc, &physical));
  ze_device_mem_alloc_desc_t device_desc{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  ze_host_mem_alloc_desc_t host_desc{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  void *on_device, *on_host, *shared;
  ZE(zeMemAllocDevice(context, &device_desc, 4096, 0, device, &on_device));
  ZE(zeMemAllocHost(context, &host_desc, 8192, 0, &on_host));
  ZE(zeMemAllocShared(context, &device_desc, &host_desc, 16384, 0, device, &shared));

  // A pattern travels from device memory through shared memory and the image to the host.
  const char pattern = 7;
  const ze_group_count_t groups{1, 1, 1};
  ZE(zeCommandListAppendMemoryFill(list, on_device, &pattern, 1, 4096, event, 0, nullptr));
  ZE(zeCommandListAppendMemoryCopy(list, shared, on_device, 4096, nullptr, 1, &event));
  ZE(zeCommandListAppendBarrier(list, nullptr, 0, nullptr));
  ZE(zeCommandListAppendImageCopyFromMemory(list, image, shared, nullptr, nullptr, 0, nullptr));
  ZE(zeCommandListAppendBarrier(list, nullptr, 0, nullptr));
  ZE(zeCommandListAppendImageCopyToMemory(list, on_host, image, nullptr, nullptr, 0, nullptr));
  ZE(zeKernelSetGroupSize(kernel, 1, 1, 1));
  ZE(zeCommandListAppendLaunchKernel(list, kernel, &groups, nullptr, 0, nullptr));
  ZE(zeCommandListClose(list));
  ZE(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
  ZE(zeFenceHostSynchronize(fence, UINT64_MAX));
  if (!nothing_executes()) ZE(zeEventQueryStatus(event));
  for (int index = 0; index < 1024; ++index) CHECK(static_cast<char *>(on_host)[index] == pattern || nothing_executes());

  if (argc > 1 && std::strcmp(argv[1], "leak") == 0) return 0;
  ZE(zeCommandListDestroy(list));
  ZE(zeMemFree(context, shared));
  ZE(zeMemFree(context, on_host));
  ZE(zeMemFree(context, on_device));
  ZE(zePhysicalMemDestroy(context, physical));
  ZE(zeSamplerDestroy(sampler));
  ZE(zeImageDestroy(image));
  ZE(zeKernelDestroy(kernel));
  ZE(zeModuleDestroy(module));
  ZE(zeEventDestroy(event));
  ZE(zeEventPoolDestroy(pool));
  ZE(zeFenceDestroy(fence));
  ZE(zeCommandQueueDestroy(queue));
  ZE(zeContextDestroy(context));
}
