// Usage: busy [PINNED_MEBIBYTES [STEPS]]
// On a device of 128 MiB: much pinned memory, a late free, and a mark and a refusal amid many temporaries.
#include "scenarios.hpp"
#include <syclscope.h>
#include <thread>

static void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(100)); }

OWN_FRAME void *staging(sycl::queue &queue, int mebibytes) { return sycl::malloc_host(mebibytes * MiB, queue); }
OWN_FRAME void *mesh(sycl::queue &queue) { return sycl::malloc_device(40 * MiB, queue); }
OWN_FRAME void *table(sycl::queue &queue) { return sycl::malloc_device(36 * MiB, queue); }
OWN_FRAME void *temporary(sycl::queue &queue) { return sycl::malloc_device(30 * MiB, queue); }
OWN_FRAME void *result(sycl::queue &queue) { return sycl::malloc_shared(MiB, queue); }

int main(int argc, char **argv) {
  const int steps = argc > 2 ? std::atoi(argv[2]) : 18000;
  sycl::queue queue;
  void *pinned = staging(queue, argc > 1 ? std::atoi(argv[1]) : 200), *first = mesh(queue);
  queue.memset(first, 0, KiB).wait();
  pause_briefly();
  void *second = table(queue);
  pause_briefly();
  for (int step = 0; step < steps; ++step) {
    sycl::free(temporary(queue), queue);
    if (step == steps / 3) syclscope_mark("amid");
    if (step == steps / 2) sycl::free(sycl::malloc_device(100 * MiB, queue), queue);
  }
  queue.memset(second, 0, KiB).wait();
  for (void *memory : {second, first, pinned}) sycl::free(memory, queue);
  sycl::free(result(queue), queue);
  syclscope_mark("all freed");
}
