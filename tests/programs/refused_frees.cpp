// Frees that the OpenCL CPU device refuses, after which the memory is still allocated.
#include <sycl/sycl.hpp>

int main() {
  sycl::queue queue;
  sycl::context other(queue.get_device());
  char *memory = sycl::malloc_device<char>(500, queue); // @kept
  int refused = 0;
  for (auto [pointer, context] : {std::pair(memory + 100, queue.get_context()), std::pair(memory, other)}) {
    try {
      sycl::free(pointer, context); // @refused
    } catch (const sycl::exception &) {
      ++refused;
    }
  }
  return refused != 2;
}
