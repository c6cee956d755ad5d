// Maps two 2 MiB pieces of physical memory into one range, then moves the first to the second's place.
#include "check.hpp"
#include <sycl/sycl.hpp>

namespace ext = sycl::ext::oneapi::experimental;

int main() {
  sycl::queue queue;
  if (!queue.get_device().has(sycl::aspect::ext_oneapi_virtual_mem)) return UNSUPPORTED;
  auto context = queue.get_context();
  constexpr size_t size = 2 << 20;
  constexpr auto read_write = ext::address_access_mode::read_write;
  CHECK(size % ext::get_mem_granularity(queue.get_device(), context) == 0);

  uintptr_t range = ext::reserve_virtual_mem(2 * size, context);
  ext::physical_mem first{queue, size};
  ext::physical_mem second{queue, size};
  void *low = first.map(range, size, read_write);
  void *high = second.map(range + size, size, read_write);
  CHECK(ext::get_access_mode(low, size, context) == read_write);
  queue.memset(low, 1, size).wait();
  queue.memset(high, 2, size).wait();
  CHECK(holds(queue, high, size, 2));
  ext::unmap(low, size, context);
  ext::unmap(high, size, context);

  first.map(range + size, size, read_write);
  CHECK(holds(queue, high, size, 1));
  ext::unmap(high, size, context);
  ext::free_virtual_mem(range, 2 * size, context);
}
