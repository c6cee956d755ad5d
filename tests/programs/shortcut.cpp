// Prints whether syclscope's library was among the callers while the CPU device made an allocation.
#include <cstring>
#include <dlfcn.h>
#include <execinfo.h>
#include <iostream>
#include <sycl/sycl.hpp>

thread_local bool is_looking;
bool was_in_adapter, was_called_through_syclscope;

extern "C" void *__libc_malloc(size_t);

// The device's runtime calls this for its own bookkeeping.
extern "C" void *malloc(size_t bytes) noexcept {
  if (is_looking) {
    is_looking = false;
    void *frames[64];
    bool is_in_adapter = false;
    for (int depth = 0, count = backtrace(frames, 64); depth < count; depth++) {
      Dl_info library;
      if (!dladdr(frames[depth], &library))
        continue;
      is_in_adapter |= strstr(library.dli_fname, "libintelocl") != nullptr;
      was_called_through_syclscope |= is_in_adapter && strstr(library.dli_fname, "libsyclscope");
    }
    was_in_adapter |= is_in_adapter;
    is_looking = true;
  }
  return __libc_malloc(bytes);
}

int main() {
  sycl::queue queue;
  is_looking = true;
  void *memory = sycl::malloc_device(4096, queue);
  is_looking = false;
  queue.memset(memory, 0, 4096).wait();
  sycl::free(memory, queue);
  std::cout << (!was_in_adapter ? "unknown" : was_called_through_syclscope ? "shortcut" : "no shortcut") << std::endl;
}
