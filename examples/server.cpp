// Serves requests of varying sizes through a cache of staging blocks. docs/leaks.md finds what is wrong with it.
#include <bit>
#include <chrono>
#include <cstdio>
#include <map>
#include <random>
#include <sycl/sycl.hpp>
#include <syclscope.h>
#include <thread>
#include <vector>

class Staging {
  sycl::queue &queue;
  std::map<size_t, float *> blocks;

public:
  explicit Staging(sycl::queue &queue) : queue(queue) {}
  ~Staging() {
    for (auto [size, block] : blocks)
      sycl::free(block, queue);
  }

  float *get(size_t count) {
    size_t size = count;
    float *&block = blocks[size];
    if (!block)
      block = sycl::malloc_device<float>(size, queue);
    return block;
  }
};

void serve(sycl::queue &queue, Staging &staging, const std::vector<float> &request) {
  queue.copy(request.data(), staging.get(request.size()), request.size()).wait();
}

int main() {
  sycl::queue queue;
  float *model = sycl::malloc_device<float>(4 << 20, queue);
  Staging staging(queue);
  std::minstd_rand sizes;
  auto next = std::chrono::steady_clock::now();
  for (int served = 0; served < 200; ++served) {
    if (served == 20)
      syclscope_mark("warm");
    serve(queue, staging, std::vector<float>(50'000 + sizes() % 50'000));
    std::this_thread::sleep_until(next += std::chrono::milliseconds(20));
  }
  syclscope_mark("done");
  sycl::free(model, queue);
  std::puts("served 200 requests");
}
