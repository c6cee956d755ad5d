// Stands in for Intel's driver, which it links. The loader finds every name but one in the real driver.
// - With no hardware the driver refuses to make memory resident, and the v2 adapter then cannot make a context. Here
//   that succeeds.
// - With SOFT_GPU_LOG, what the driver allocates and frees is logged as the software GPU logs it.
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <level_zero/ze_ddi_common.h>
#include <mutex>

static ze_global_dditable_t real;
static ze_mem_dditable_t real_memory;
static int log_file;
// Held across each call, so that the log has them in their true order.
static std::mutex log_lock;

// `device` is the card's number.
struct Allocation {
  const char *type = "unknown";
  int device = -1;
  void *address = nullptr;
  size_t size = 0;
};

static Allocation look_up(ze_context_handle_t context, const void *address) {
  static const char *const TYPES[] = {"unknown", "host", "device", "shared"};
  Allocation found;
  ze_memory_allocation_properties_t properties{ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
  ze_device_handle_t device = nullptr;
  real_memory.pfnGetAddressRange(context, address, &found.address, &found.size);
  real_memory.pfnGetAllocProperties(context, address, &properties, &device);
  if (properties.type <= ZE_MEMORY_TYPE_SHARED) found.type = TYPES[properties.type];
  if (device) {
    ze_device_properties_t described{ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    reinterpret_cast<ze_handle_t *>(device)->pCore->Device->pfnGetProperties(device, &described);
    found.device = described.uuid.id[6];
  }
  return found;
}

static void write_line(const char *call, const Allocation &allocation) {
  dprintf(log_file, R"({"call":"%s","device":%d,"type":"%s","size":%zu,"address":%zu})" "\n", call, allocation.device,
          allocation.type, allocation.size, size_t(allocation.address));
}

template <class Call> static ze_result_t allocating(const char *name, ze_context_handle_t context, void **made, Call call) {
  std::lock_guard held{log_lock};
  ze_result_t result = call();
  if (result == ZE_RESULT_SUCCESS) write_line(name, look_up(context, *made));
  return result;
}

template <class Call> static ze_result_t freeing(const char *name, ze_context_handle_t context, void *address, Call call) {
  std::lock_guard held{log_lock};
  Allocation allocation = look_up(context, address);
  ze_result_t result = call();
  if (result == ZE_RESULT_SUCCESS) write_line(name, allocation);
  return result;
}

static void log_memory(ze_mem_dditable_t &calls) {
  real_memory = calls;
  calls.pfnAllocDevice = [](auto context, auto desc, auto size, auto alignment, auto device, auto made) {
    return allocating("zeMemAllocDevice", context, made,
                      [&] { return real_memory.pfnAllocDevice(context, desc, size, alignment, device, made); });
  };
  calls.pfnAllocShared = [](auto context, auto desc, auto host, auto size, auto alignment, auto device, auto made) {
    return allocating("zeMemAllocShared", context, made,
                      [&] { return real_memory.pfnAllocShared(context, desc, host, size, alignment, device, made); });
  };
  calls.pfnAllocHost = [](auto context, auto desc, auto size, auto alignment, auto made) {
    return allocating("zeMemAllocHost", context, made,
                      [&] { return real_memory.pfnAllocHost(context, desc, size, alignment, made); });
  };
  calls.pfnFree = [](auto context, auto address) {
    return freeing("zeMemFree", context, address, [&] { return real_memory.pfnFree(context, address); });
  };
  calls.pfnFreeExt = [](auto context, auto desc, auto address) {
    return freeing("zeMemFreeExt", context, address, [&] { return real_memory.pfnFreeExt(context, desc, address); });
  };
}

static ze_result_t succeed(ze_context_handle_t, ze_device_handle_t, void *, size_t) { return ZE_RESULT_SUCCESS; }

// The loader calls through the tables that each handle points to, and all handles share them.
static void replace_calls(ze_driver_handle_t driver) {
  ze_dditable_driver_t *tables = reinterpret_cast<ze_handle_t *>(driver)->pCore;
  if (tables->Context->pfnEvictMemory == succeed) return;
  tables->Context->pfnMakeMemoryResident = tables->Context->pfnEvictMemory = succeed;
  if (const char *path = std::getenv("SOFT_GPU_LOG")) {
    log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    log_memory(*tables->Mem);
  }
}

template <class Table> static ze_result_t real_table(const char *getter, ze_api_version_t version, Table *table) {
  return reinterpret_cast<ze_result_t (*)(ze_api_version_t, Table *)>(dlsym(RTLD_NEXT, getter))(version, table);
}

static ze_result_t init(ze_init_flags_t flags) {
  ze_result_t result = real.pfnInit(flags);
  ze_driver_dditable_t calls{};
  ze_driver_handle_t driver = nullptr;
  uint32_t count = 1;
  if (result == ZE_RESULT_SUCCESS) result = real_table("zeGetDriverProcAddrTable", ZE_API_VERSION_CURRENT, &calls);
  if (result == ZE_RESULT_SUCCESS) result = calls.pfnGet(&count, &driver);
  if (driver) replace_calls(driver);
  return result;
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, ze_init_driver_type_desc_t *wanted) {
  ze_result_t result = real.pfnInitDrivers(count, drivers, wanted);
  if (result == ZE_RESULT_SUCCESS && drivers && *count > 0) replace_calls(drivers[0]);
  return result;
}

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *table) {
  ze_result_t result = real_table("zeGetGlobalProcAddrTable", version, table);
  if (result != ZE_RESULT_SUCCESS) return result;
  real = *table;
  table->pfnInit = init;
  table->pfnInitDrivers = init_drivers;
  return result;
}
