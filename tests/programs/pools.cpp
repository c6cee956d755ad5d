// Two asynchronous allocations: 4096 bytes from the default pool, 1 MiB from an explicit one.
#include "check.hpp"
#include <sycl/sycl.hpp>

#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/ext/oneapi/experimental/async_alloc/memory_pool.hpp>

namespace ext = sycl::ext::oneapi::experimental;

int main() {
  sycl::queue queue{sycl::property::queue::in_order{}};
  if (!queue.get_device().has(sycl::aspect::ext_oneapi_async_memory_alloc)) return UNSUPPORTED;
  constexpr size_t small_size = 4096, large_size = 1 << 20;

  ext::memory_pool pool{queue.get_context(), queue.get_device(), sycl::usm::alloc::device};
  void *small = ext::async_malloc(queue, sycl::usm::alloc::device, small_size);
  void *large = ext::async_malloc_from_pool(queue, large_size, pool);
  queue.memset(small, 1, small_size);
  queue.memset(large, 2, large_size);
  CHECK(holds(queue, small, small_size, 1));
  CHECK(holds(queue, large, large_size, 2));

  ext::async_free(queue, small);
  ext::async_free(queue, large);
  queue.wait();
}
