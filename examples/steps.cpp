// Takes five steps, of which the third needs more, and each leaves something behind. docs/holders.md asks about it.
#include <syclscope.h>
#include <sycl/sycl.hpp>

constexpr size_t MIB = 1 << 20;

int main() {
  sycl::queue queue;
  void *weights = sycl::malloc_device(16 * MIB, queue);
  syclscope_mark("setup done");

  std::vector<void *> history;
  for (int step = 1; step <= 5; ++step) {
    syclscope_mark("step");
    history.push_back(sycl::malloc_device(MIB / 16, queue));
    void *scratch = sycl::malloc_device(step == 3 ? 8 * MIB : MIB, queue);
    sycl::free(scratch, queue);
  }

  for (void *kept : history)
    sycl::free(kept, queue);
  sycl::free(weights, queue);
}
