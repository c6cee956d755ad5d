// ipc [hold]: exports 8 MiB of device memory to a child process, which opens it.
// With `hold` the exporter frees it while the importer has it open, and waits for its input to end.
#include "check.hpp"
#include <sycl/sycl.hpp>

#if __has_include(<sycl/ext/oneapi/experimental/ipc_memory.hpp>)
#include <string>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ipc = sycl::ext::oneapi::experimental::ipc;

// Too large for a pool to keep, so that a free reaches the driver.
constexpr size_t size = 8 << 20;

void notify(int peer) { CHECK(write(peer, "", 1) == 1); }

void await(int peer) {
  char byte;
  CHECK(read(peer, &byte, 1) == 1);
}

void run_importer(int exporter) {
  sycl::queue queue;
  std::vector<std::byte> handle(4096);
  ssize_t length = read(exporter, handle.data(), handle.size());
  CHECK(length > 0);
  handle.resize(length);

  void *memory = ipc::memory::open(handle, queue.get_context(), queue.get_device());
  CHECK(holds(queue, memory, size, 1));
  queue.memset(memory, 2, size).wait();
  notify(exporter);
  await(exporter);
  CHECK(holds(queue, memory, size, 2));
  ipc::memory::close(memory, queue.get_context());
}

void run_exporter(int importer, pid_t child, bool hold) {
  // The importer duplicates one of our descriptors, which Yama allows only on request.
  prctl(PR_SET_PTRACER, child);
  sycl::queue queue;
  void *memory = sycl::malloc_device(size, queue);
  queue.memset(memory, 1, size).wait();
  auto handle = ipc::memory::get(memory, queue.get_context());
  auto bytes = handle.data();
  CHECK(write(importer, bytes.data(), bytes.size()) == ssize_t(bytes.size()));
  await(importer);
  CHECK(holds(queue, memory, size, 2));

  auto release = [&] {
    ipc::memory::put(handle, queue.get_context());
    sycl::free(memory, queue);
  };
  if (hold) {
    release();
    std::puts("ready");
    std::fflush(stdout);
    std::getchar();
  }
  notify(importer);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  if (!hold) release();
}

int main(int argc, char **argv) {
  std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "importer") {
    run_importer(STDIN_FILENO);
    return 0;
  }
  if (!sycl::device{}.has(sycl::aspect::ext_oneapi_ipc_memory)) return UNSUPPORTED;
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    dup2(ends[1], STDIN_FILENO);
    execl("/proc/self/exe", argv[0], "importer", nullptr);
    _exit(1);
  }
  close(ends[1]);
  run_exporter(ends[0], child, mode == "hold");
}
#else
int main() { return UNSUPPORTED; }
#endif
