// A cache that reports nothing, and that ARENA=off switches off. The program marks a moment, and leaks a field.
#include "scenarios.hpp"
#include <syclscope.h>

struct Arena {
  sycl::queue &queue;
  char *region = nullptr;
  size_t used = 0;

  OWN_FRAME void *take(size_t bytes) {
    if (!region) region = sycl::malloc_device<char>(64 * MiB, queue);
    return region + std::exchange(used, used + bytes);
  }

  ~Arena() { sycl::free(region, queue); }
};

int main() {
  sycl::queue queue;
  Arena arena{queue};
  const char *setting = std::getenv("ARENA");
  bool is_off = setting && setting == std::string_view{"off"};
  if (!is_off) arena.take(KiB);
  syclscope_mark("before");
  is_off ? sycl::malloc_device(MiB, queue) : arena.take(MiB); // @field
  syclscope_mark("after");
}
