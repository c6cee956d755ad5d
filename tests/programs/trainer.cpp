// A service that keeps 256 KiB more every 20 ms, until its input ends. One allocation fails at its start.
// A line of input makes it go on without keeping more.
#include "scenarios.hpp"
#include <chrono>
#include <iostream>
#include <poll.h>
#include <thread>
#include <vector>

OWN_FRAME void *load_weights(sycl::queue &queue) {
  return sycl::malloc_device(32 * MiB, queue); // @weights
}

OWN_FRAME void *reserve_workspace(sycl::queue &queue) {
  return sycl::malloc_device(size_t{1} << 40, queue); // @workspace
}

OWN_FRAME void remember_batch(sycl::queue &queue, std::vector<void *> &history) {
  history.push_back(sycl::malloc_device(256 * KiB, queue)); // @remember
}

OWN_FRAME void upload_batch(sycl::queue &queue) {
  static char batch[4 * KiB];
  void *input = sycl::malloc_device(sizeof batch, queue);
  queue.memcpy(input, batch, sizeof batch).wait();
  sycl::free(input, queue);
}

int main() {
  sycl::queue queue{sycl::property::queue::in_order{}};
  std::vector<void *> history{load_weights(queue)};
  CHECK(!reserve_workspace(queue));
  sycl::free(sycl::malloc_host(4 * KiB, queue), queue);
  std::cout << "ready" << std::endl;
  auto deadline = std::chrono::steady_clock::now();
  bool keeps = true;
  for (pollfd input{0, POLLIN};;) {
    if (std::string line; poll(&input, 1, 0) != 0) {
      if (!std::getline(std::cin, line)) break;
      keeps = false;
      std::cout << "done" << std::endl;
    }
    upload_batch(queue);
    if (keeps) remember_batch(queue, history);
    std::this_thread::sleep_until(deadline += std::chrono::milliseconds(20));
  }
  for (void *block : history) sycl::free(block, queue);
}
