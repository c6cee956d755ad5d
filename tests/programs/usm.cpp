// Every kind of USM, with a call that fails among them. Tests find lines by the @names.
#include "check.hpp"
#include <sycl/sycl.hpp>

[[gnu::noinline]] void load(sycl::queue &queue) {
  for (int i = 0; i < 3; ++i)
    sycl::malloc_device(4096, queue); // @load
}

int main() {
  sycl::queue queue;
  void *device = sycl::aligned_alloc_device(128, 1000, queue); // @aligned
  int *shared = sycl::malloc_shared<int>(50, queue);
  char *host = sycl::malloc_host<char>(30, queue);
  queue.memset(device, 7, 1000).wait();
  queue.memcpy(host, device, 30).wait();
  bool right = host[29] == 7 || nothing_executes();

  right &= !sycl::malloc_device(size_t(1) << 50, queue); // @too-large
  right &= !sycl::malloc_device(0, queue);
  sycl::free(nullptr, queue);
  sycl::free(device, queue);

  load(queue);
  sycl::free(shared, queue);
  sycl::free(host, queue); // @host-freed
  sycl::malloc_shared(77, queue); // @shared
  return !right;
}
