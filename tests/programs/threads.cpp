// Threads that free each other's memory, so that addresses are reused at once across them.
#include <atomic>
#include <sycl/sycl.hpp>
#include <thread>

int main() {
  sycl::queue queue;
  std::atomic<void *> shared{nullptr};
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&] {
      for (int step = 0; step < 5000; ++step) {
        sycl::free(shared.exchange(sycl::malloc_device(64, queue)), queue); // @last
        sycl::buffer<int> unused(8);
      }
    });
  for (auto &thread : threads)
    thread.join();
  // A host task runs on one of the runtime's own threads.
  queue.submit([&](sycl::handler &h) { h.host_task([&] { sycl::free(sycl::malloc_host(10, queue), queue); }); }).wait();
}
