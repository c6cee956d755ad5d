// counted FILE PAUSE: allocates, frees and uses memory in two threads until its input ends, with PAUSE microseconds
// between bursts. FILE holds six counts that outlive a kill: begun and returned, of allocations, frees and fills.
// Built with DPC++, it launches kernels too.
#include <atomic>
#include <fcntl.h>
#include <sycl/sycl.hpp>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

int main(int, char **argv) {
  auto *counts = static_cast<std::atomic<uint64_t> *>(
      mmap(nullptr, 48, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0));
  const int pause = std::atoi(argv[2]);
  std::atomic<bool> stop{false};
  auto work = [&](sycl::queue queue) {
    void *held[100] = {};
    for (unsigned long state = getpid(); !stop; usleep(pause)) {
      for (int i = 0; i < 100; ++i) {
        state = state * 6364136223846793005 + 1442695040888963407;
        void *&slot = held[(state >> 33) % 100];
        auto *count = counts + (slot ? 2 : 0);
        ++count[0];
        slot = slot ? (sycl::free(slot, queue), nullptr) : sycl::malloc_device(1000, queue);
        ++count[1];
      }
      std::vector<sycl::event> ends;
      for (int i = 0; i < 10; ++i) {
        char *memory = static_cast<char *>(held[((state >> 33) + i) % 100]);
        if (!memory) continue;
        ++counts[4];
        ends.push_back(queue.memset(memory, 1, 1000));
        ++counts[5];
#ifdef __INTEL_LLVM_COMPILER
        ends.back() = queue.single_task(ends.back(), [=] { ++*memory; });
#endif
      }
      // Nothing is in flight at the next free, by either kind of wait.
      (state >> 40) % 2 ? queue.wait() : sycl::event::wait(ends);
    }
  };
  // Intel's CPU runtime can deadlock, also untraced, when two threads wait at once and one's queue is out of order.
  const sycl::property::queue::in_order in_order;
  std::thread first(work, sycl::device{}.is_cpu() ? sycl::queue{in_order} : sycl::queue{});
  std::thread second(work, sycl::queue{in_order});
  getchar();
  stop = true;
  first.join();
  second.join();
}
