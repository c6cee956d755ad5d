// Keeps a scratch buffer beside PyTorch's cache, as oneCCL does.
#include <sycl/sycl.hpp>

namespace ccl::inline v1 {
[[gnu::noinline]] void allreduce(size_t bytes) {
  static auto *queue = new sycl::queue;
  [[gnu::used]] static void *scratch = sycl::malloc_device(bytes, *queue);
}
} // namespace ccl::inline v1

extern "C" void allreduce(size_t bytes) { ccl::allreduce(bytes); }
