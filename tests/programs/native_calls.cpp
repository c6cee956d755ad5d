// native_calls SCENARIO: plain Level Zero. Most scenarios are for a device of 64 MiB that backs memory late.
#include "check.hpp"
#include <string>
#include <vector>
#include <ze_api.h>

#define ZE(call) CHECK((call) == ZE_RESULT_SUCCESS)
#define REFUSED(call) CHECK((call) != ZE_RESULT_SUCCESS)

constexpr size_t MiB = 1 << 20;
static ze_context_handle_t context;
static ze_device_handle_t devices[2], &device = devices[0];
static ze_device_mem_alloc_desc_t on_device{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};

// SPIR-V with one empty kernel, `nop`.
const uint32_t spirv[] = {0x07230203, 0x00010000, 0, 5, 0, 0x00020011, 4, 0x00020011, 6, 0x0003000e, 2, 2,
                          0x0004000f, 6, 3, 0x00706f6e, 0x00020013, 1, 0x00030021, 2, 1, 0x00050036, 1, 3, 0, 2,
                          0x000200f8, 4, 0x000100fd, 0x00010038};

struct Kernel {
  ze_module_handle_t module;
  ze_kernel_handle_t handle;
  Kernel() {
    ze_module_desc_t code{ZE_STRUCTURE_TYPE_MODULE_DESC, nullptr, ZE_MODULE_FORMAT_IL_SPIRV, sizeof spirv,
                          reinterpret_cast<const uint8_t *>(spirv)};
    ZE(zeModuleCreate(context, device, &code, &module, nullptr));
    ze_kernel_desc_t named{ZE_STRUCTURE_TYPE_KERNEL_DESC, nullptr, 0, "nop"};
    ZE(zeKernelCreate(module, &named, &handle));
  }
  ~Kernel() {
    ZE(zeKernelDestroy(handle));
    ZE(zeModuleDestroy(module));
  }
};

static void wait_for_input_to_end() {
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
}

// 40 MiB are in use, and `name` is how the program gets at 40 more.
static void run_out(const std::string &name) {
  void *first, *second = nullptr;
  ze_command_queue_desc_t queue{ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC};
  queue.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
  ze_command_list_handle_t list;
  ZE(zeCommandListCreateImmediate(context, device, &queue, &list));
  ZE(zeMemAllocDevice(context, &on_device, 40 * MiB, 0, device, &first)); // @first
  ZE(zeCommandListAppendMemoryFill(list, first, "", 1, 64, nullptr, 0, nullptr));
  auto make_room = [&] {
    ZE(zeMemFree(context, first));
    first = nullptr;
  };
  if (name.rfind("map", 0) == 0) {
    ze_physical_mem_desc_t size{ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, nullptr, 0, 40 * MiB};
    ze_physical_mem_handle_t physical;
    void *range;
    constexpr auto access = ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE;
    ZE(zePhysicalMemCreate(context, device, &size, &physical)); // @physical
    ZE(zeVirtualMemReserve(context, nullptr, 40 * MiB, &range));
    REFUSED(zeVirtualMemMap(context, range, 40 * MiB, physical, 0, access)); // @map
    if (name == "map-retry") {
      make_room();
      ZE(zeVirtualMemMap(context, range, 40 * MiB, physical, 0, access));
    }
    ZE(zeVirtualMemFree(context, range, 40 * MiB));
    ZE(zePhysicalMemDestroy(context, physical));
  } else {
    ZE(zeMemAllocDevice(context, &on_device, 40 * MiB, 0, device, &second)); // @second
  }
  if (name == "copy") REFUSED(zeCommandListAppendMemoryCopy(list, second, first, 64, nullptr, 0, nullptr)); // @copy
  if (name == "launch") {
    const ze_group_count_t groups{1, 1, 1};
    REFUSED(zeCommandListAppendLaunchKernel(list, Kernel{}.handle, &groups, nullptr, 0, nullptr)); // @launch
  }
  if (name.rfind("resident", 0) == 0) REFUSED(zeContextMakeMemoryResident(context, device, second, 40 * MiB)); // @resident
  if (name == "resident-retry") {
    make_room();
    ZE(zeContextMakeMemoryResident(context, device, second, 40 * MiB));
  }
  for (void *memory : {first, second})
    if (memory) ZE(zeMemFree(context, memory));
  ZE(zeCommandListDestroy(list));
}

int main(int, char **argv) {
  ZE(zeInit(ZE_INIT_FLAG_GPU_ONLY));
  uint32_t one = 1, two = 2;
  ze_driver_handle_t driver;
  ZE(zeDriverGet(&one, &driver));
  ZE(zeDeviceGet(driver, &two, devices));
  ze_context_desc_t described{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ZE(zeContextCreate(driver, &described, &context));

  std::string name = argv[1];
  void *memory;
  if (name == "interior") {
    ZE(zeMemAllocDevice(context, &on_device, 8 * MiB, 0, device, &memory));
    if (zeMemFree(context, static_cast<char *>(memory) + 512) != ZE_RESULT_SUCCESS) std::puts("refused"); // @interior
  } else if (name == "peer") {
    // The first is evicted from the second device before the next is made resident there.
    void *next;
    ZE(zeMemAllocDevice(context, &on_device, 20 * MiB, 0, device, &memory));
    ZE(zeMemAllocDevice(context, &on_device, 24 * MiB, 0, device, &next));
    for (auto each : devices) ZE(zeContextMakeMemoryResident(context, each, memory, 20 * MiB));
    ZE(zeContextEvictMemory(context, devices[1], memory, 20 * MiB));
    ZE(zeContextMakeMemoryResident(context, devices[1], next, 24 * MiB));
    for (void *each : {memory, next}) ZE(zeMemFree(context, each));
  } else if (name == "hold") {
    // Holds 600 MiB on the device and 100 MiB on the host, and a kernel.
    void *staging;
    ze_host_mem_alloc_desc_t on_host{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    Kernel kernel;
    ZE(zeMemAllocDevice(context, &on_device, 600 * MiB, 0, device, &memory)); // @hold
    ZE(zeMemAllocHost(context, &on_host, 100 * MiB, 0, &staging));
    wait_for_input_to_end();
    for (void *each : {memory, staging}) ZE(zeMemFree(context, each));
  } else {
    run_out(name);
  }
  ZE(zeContextDestroy(context));
}
