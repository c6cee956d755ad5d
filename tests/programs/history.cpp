// history PAIRS HELD: makes a buffer, holds HELD allocations, makes and frees PAIRS more from several call paths,
// makes a second buffer, and waits for its input to end. It prints a live address and the one that it freed last.
#include <cstdio>
#include <syclscope.h>
#include <sycl/sycl.hpp>

template <int Path> [[gnu::noinline]] void *allocate(sycl::queue &queue, size_t bytes) {
  void *memory = sycl::malloc_device(bytes + Path, queue);
  asm volatile("" ::: "memory"); // No tail call.
  return memory;
}

int main(int, char **argv) {
  void *(*paths[])(sycl::queue &, size_t) = {allocate<0>, allocate<1>, allocate<2>, allocate<3>, allocate<4>};
  sycl::queue queue;
  sycl::buffer<int> buffer(64);
  syclscope_mark("start");
  for (long held = std::atol(argv[2]); held > 0; --held)
    paths[held % 5](queue, 64);
  void *slots[256] = {};
  unsigned long state = 7;
  for (long pairs = std::atol(argv[1]); pairs > 0; --pairs) {
    state = state * 6364136223846793005 + 1442695040888963407;
    void *&slot = slots[state >> 56];
    sycl::free(slot, queue);
    slot = paths[(state >> 40) % 5](queue, 32 * (1 + (state >> 30 & 255)));
  }
  void *live = allocate<0>(queue, 100), *freed = allocate<1>(queue, 100);
  sycl::free(freed, queue);
  sycl::buffer<int> late(64);
  syclscope_mark("end");
  std::printf("%p %p\n", live, freed);
  std::fflush(stdout);
  std::getchar();
}
