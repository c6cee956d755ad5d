// Fills a device through SYCL. Sizes are sixteenths of the device, so any will do.
#include "scenarios.hpp"

namespace ext = sycl::ext::oneapi::experimental;

static size_t sixteenths(sycl::queue &queue, size_t count) {
  return queue.get_device().get_info<sycl::info::device::global_mem_size>() / 16 * count;
}

// Holds weights and a cache, and touches neither.
OWN_FRAME void hold(sycl::queue &queue, sycl::usm::alloc kind, size_t cache_share) {
  void *weights[3];
  for (void *&part : weights) part = sycl::malloc(sixteenths(queue, 3), queue, kind); // @weights
  void *cache = sycl::malloc(sixteenths(queue, cache_share), queue, kind);            // @cache
  void *after = sycl::malloc(sixteenths(queue, 1), queue, kind);
  for (void *memory : {weights[0], weights[1], weights[2], cache, after}) sycl::free(memory, queue);
}

OWN_FRAME void buffer_over(sycl::queue &queue) {
  void *weights = sycl::malloc_device(sixteenths(queue, 9), queue);
  {
    sycl::buffer<char> buffer{sixteenths(queue, 8)};
    auto fill = [&](sycl::handler &h) { h.fill(sycl::accessor{buffer, h, sycl::write_only}, '1'); };
    MAY_BE_REJECTED(queue.submit(fill).wait()); // @buffer
  }
  sycl::free(weights, queue);
}

// The second piece does not fit beside the first.
OWN_FRAME void first_use(sycl::queue &queue) {
  size_t size = sixteenths(queue, 9);
  void *first = sycl::malloc_device(size, queue);  // @first
  void *second = sycl::malloc_device(size, queue); // @second
  queue.memset(first, 1, 64).wait();
  if (second) MAY_BE_REJECTED(queue.memcpy(second, first, 64).wait()); // @copy
  sycl::free(first, queue);
  sycl::free(second, queue);
}

OWN_FRAME void fatal_fill(sycl::queue &queue) {
  void *memory = sycl::malloc_device(sixteenths(queue, 1), queue);
  MAY_BE_REJECTED(queue.memset(memory, 1, 666).wait()); // @fatal
  MAY_BE_REJECTED(queue.memset(memory, 1, 64).wait());
  sycl::free(memory, queue);
}

// As an allocator with expandable segments does: it empties its cache, and asks again.
OWN_FRAME void physical_retry(sycl::queue &queue) {
  void *cached = sycl::malloc_device(sixteenths(queue, 9), queue);
  MAY_BE_REJECTED(ext::physical_mem(queue, sixteenths(queue, 8)));
  sycl::free(cached, queue);
  ext::physical_mem{queue, sixteenths(queue, 8)};
}

// As a caching allocator does. The memory that was refused may stay with the adapter, but takes no room.
OWN_FRAME void retry(sycl::queue &queue) {
  void *cached = sycl::malloc_device(sixteenths(queue, 9), queue);
  CHECK(!sycl::malloc_device(sixteenths(queue, 10), queue));
  sycl::free(cached, queue);
  sycl::free(sycl::malloc_device(sixteenths(queue, 10), queue), queue);
}

// 32 MiB on the first card, in a context of both cards or of its own.
OWN_FRAME void on_two_cards(bool shares_context) {
  auto cards = sycl::platform{}.get_devices();
  sycl::queue queue{shares_context ? sycl::context{cards} : sycl::context{cards[0]}, cards[0]};
  sycl::free(sycl::malloc_device(32 * MiB, queue), queue);
}

int main(int argc, char **argv) {
  using sycl::usm::alloc;
  return run_scenario(argc, argv, {
    {"over", [](sycl::queue &queue) { hold(queue, alloc::device, 8); }},
    {"fits", [](sycl::queue &queue) { hold(queue, alloc::device, 5); }},
    {"shared-over", [](sycl::queue &queue) { hold(queue, alloc::shared, 8); }},
    {"buffer-over", buffer_over},
    {"first-use", first_use},
    {"fatal-fill", fatal_fill},
    {"retry", retry},
    {"physical-retry", physical_retry},
    {"one-context", [](sycl::queue &) { on_two_cards(true); }},
    {"own-context", [](sycl::queue &) { on_two_cards(false); }},
  });
}
