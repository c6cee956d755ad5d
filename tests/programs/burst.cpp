// Leaks one small allocation from each of as many call paths as the argument says, as fast as it can.
#include <fstream>
#include <iostream>
#include <sycl/sycl.hpp>

static void *volatile last;

// Each bit of `path` chooses one of two calls.
__attribute__((noinline)) static void descend(sycl::queue &queue, unsigned path, int levels) {
  if (levels == 0) {
    last = sycl::malloc_device(16, queue); // @leaked
  } else if (path >> (levels - 1) & 1) {
    descend(queue, path, levels - 1); // @one
    asm volatile("nop");
  } else {
    descend(queue, path, levels - 1); // @zero
    asm volatile("nop; nop");
  }
}

int main(int, char **argv) {
  sycl::queue queue;
  for (unsigned path = 0, paths = std::stoi(argv[1]); path < paths; ++path) descend(queue, path, 24);
  std::cout << "ready" << std::endl;
  std::cin.get();
}
