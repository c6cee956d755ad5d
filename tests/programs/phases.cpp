// phases STEPS [EXTRA_MIB]: sets up on two devices and the host, and takes steps of which the third is the largest.
// With one device, all that is on it. It says "ready", and waits for its input to end.
#include <iostream>
#include <syclscope.h>
#include <sycl/sycl.hpp>
#include <thread>

constexpr size_t MIB = 1 << 20;

int main(int count, char **arguments) {
  auto devices = sycl::platform{}.get_devices();
  sycl::queue first{devices.front()}, second{devices.back()};
  void *weights = sycl::malloc_device(8 * MIB, first); // @weights
  void *table = sycl::malloc_shared(2 * MIB, first);   // @table
  void *shard = sycl::malloc_device(4 * MIB, second);  // @shard
  void *staging = sycl::malloc_host(32 * MIB, first);  // @staging
  void *extra = sycl::malloc_device(count > 2 ? std::atol(arguments[2]) * MIB : 0, first); // @extra
  sycl::free(staging, first);
  syclscope_mark("setup done");
  std::this_thread::sleep_for(std::chrono::milliseconds(50));

  std::vector<void *> kept;
  for (long step = 1; step <= std::atol(arguments[1]); ++step) {
    syclscope_mark("step");
    kept.push_back(sycl::malloc_device(100, first));                          // @kept
    sycl::free(sycl::malloc_device(step == 3 ? 16 * MIB : MIB, first), first); // @scratch
  }
  syclscope_mark("trained");
  sycl::free(table, first);
  sycl::free(sycl::malloc_device(17 * MIB, first), first); // @evaluation
  std::cout << "ready" << std::endl;
  std::cin.get();
  kept.insert(kept.end(), {weights, extra});
  for (void *memory : kept)
    sycl::free(memory, first);
  sycl::free(shard, second);
}
