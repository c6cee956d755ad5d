// ipc_native SCENARIO: plain Level Zero. Exports three allocations, of 1, 2 and 3 pages of 4 KiB. A child opens the last
// two. The parent frees the first two, so only the second is pinned, and waits for its input to end.
//   unchanged   The child opens the handles as they are.
//   duplicated  It puts a descriptor of its own into each.
//   host        The same with host memory, whose descriptor the driver closes.
//   zex         The same as `duplicated`, through the calls that take a handle for each tile, as MPICH does.
#include "check.hpp"
#include <cstring>
#include <fcntl.h>
#include <string>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <ze_api.h>

#define ZE(call) CHECK((call) == ZE_RESULT_SUCCESS)

static std::string scenario;
static ze_context_handle_t context;
static ze_device_handle_t device;
static ze_result_t (*get_handles)(ze_context_handle_t, const void *, uint32_t *, ze_ipc_mem_handle_t *);
static ze_result_t (*open_handles)(ze_context_handle_t, ze_device_handle_t, uint32_t, ze_ipc_mem_handle_t *, uint32_t, void **);

static void run_importer(int exporter) {
  ze_ipc_mem_handle_t handles[3];
  CHECK(read(exporter, handles, sizeof handles) == sizeof handles);
  char *opened[3];
  for (int index : {1, 2}) {
    if (scenario != "unchanged") {
      int descriptor;
      std::memcpy(&descriptor, &handles[index], sizeof descriptor);
      std::string path = "/proc/" + std::to_string(getppid()) + "/fd/" + std::to_string(descriptor);
      descriptor = fcntl(open(path.c_str(), O_RDWR), F_DUPFD, 100);
      std::memcpy(&handles[index], &descriptor, sizeof descriptor);
    }
    void **made = reinterpret_cast<void **>(&opened[index]);
    if (scenario == "zex") ZE(open_handles(context, device, 1, &handles[index], 0, made));
    else ZE(zeMemOpenIpcHandle(context, device, handles[index], 0, made));
    CHECK(*opened[index] == index);
  }
  char byte = 0;
  CHECK(write(exporter, &byte, 1) == 1 && read(exporter, &byte, 1) == 1);
  for (int index : {1, 2}) ZE(zeMemCloseIpcHandle(context, opened[index]));
}

static void run_exporter(int importer) {
  ze_device_mem_alloc_desc_t on_device{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  ze_host_mem_alloc_desc_t on_host{ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  ze_ipc_mem_handle_t handles[3];
  void *memory[3];
  for (int index : {0, 1, 2}) {
    size_t size = (index + 1) * 4096;
    if (scenario == "host") ZE(zeMemAllocHost(context, &on_host, size, 0, &memory[index]));
    else ZE(zeMemAllocDevice(context, &on_device, size, 0, device, &memory[index]));
    std::memset(memory[index], index, size);
    uint32_t count = 0;
    if (scenario != "zex") ZE(zeMemGetIpcHandle(context, memory[index], &handles[index]));
    else for (auto *out : {(ze_ipc_mem_handle_t *)nullptr, &handles[index]}) ZE(get_handles(context, memory[index], &count, out));
  }
  char byte = 0;
  CHECK(write(importer, handles, sizeof handles) == sizeof handles && read(importer, &byte, 1) == 1);
  for (int index : {0, 1}) ZE(zeMemFree(context, memory[index]));
  // This gets the descriptor of the second, and so a handle with the same bytes.
  if (scenario == "unchanged") {
    for (int index : {0, 1}) {
      ZE(zeMemAllocDevice(context, &on_device, 65536, 0, device, &memory[index]));
      ZE(zeMemGetIpcHandle(context, memory[index], &handles[index]));
    }
  }
  std::puts("ready");
  std::fflush(stdout);
  std::getchar();
  int status;
  CHECK(write(importer, &byte, 1) == 1 && wait(&status) > 0 && status == 0);
  for (int index = scenario == "unchanged" ? 0 : 2; index < 3; ++index) ZE(zeMemFree(context, memory[index]));
}

int main(int, char **argv) {
  scenario = argv[1];
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
  bool is_child = fork() == 0;
  close(ends[!is_child]);

  ZE(zeInit(ZE_INIT_FLAG_GPU_ONLY));
  uint32_t one = 1;
  ze_driver_handle_t driver;
  ZE(zeDriverGet(&one, &driver));
  ZE(zeDeviceGet(driver, &one, &device));
  ZE(zeDriverGetExtensionFunctionAddress(driver, "zexMemGetIpcHandles", reinterpret_cast<void **>(&get_handles)));
  ZE(zeDriverGetExtensionFunctionAddress(driver, "zexMemOpenIpcHandles", reinterpret_cast<void **>(&open_handles)));
  ze_context_desc_t described{ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ZE(zeContextCreate(driver, &described, &context));
  (is_child ? run_importer : run_exporter)(ends[is_child]);
  ZE(zeContextDestroy(context));
}
