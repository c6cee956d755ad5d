// Usage: loop WORK OPERATIONS THREADS
// Prints the CPU time per operation of the threads that did the work, and how much the process grew.
#include <atomic>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <sycl/sycl.hpp>
#include <thread>
#include <unistd.h>

static double thread_nanos() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

static long resident_bytes() {
  long total, resident;
  std::ifstream("/proc/self/statm") >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// Each depth is a call path of its own.
template <int Depth> [[gnu::noinline]] void *allocate(sycl::queue &queue, size_t bytes) {
  void *memory;
  if constexpr (Depth == 0)
    memory = sycl::malloc_device(bytes, queue);
  else
    memory = allocate<Depth - 1>(queue, bytes);
  asm volatile("" ::: "memory"); // No tail call.
  return memory;
}

static void work(sycl::queue &queue, const std::string &what, long count) {
  if (what == "usm") {
    for (long i = 0; i < count; ++i)
      sycl::free(sycl::malloc_device(256, queue), queue);
  } else if (what == "mixed") {
    // Paths, sizes and the order of frees are all drawn at random.
    void *(*paths[])(sycl::queue &, size_t) = {allocate<0>, allocate<1>, allocate<2>, allocate<3>,
                                               allocate<4>, allocate<5>, allocate<6>, allocate<7>};
    void *held[16] = {};
    unsigned long state = 1;
    for (long i = 0; i < count; ++i) {
      state = state * 6364136223846793005 + 1442695040888963407;
      void *&slot = held[state >> 60];
      sycl::free(slot, queue);
      slot = paths[state >> 50 & 7](queue, 64 * (1 + (state >> 40 & 63)));
    }
    for (void *memory : held)
      sycl::free(memory, queue);
  } else if (what == "buffer") {
    static const int source[64] = {};
    for (long i = 0; i < count; ++i) {
      sycl::buffer<int> buffer(64);
      queue.submit([&](sycl::handler &h) { h.copy(source, sycl::accessor(buffer, h, sycl::write_only)); });
    }
  } else if (what == "memset") {
    void *memory = sycl::malloc_device(256, queue);
    for (long i = 0; i < count; ++i) {
      queue.memset(memory, 0, 256);
      if (i % 64 == 63)
        queue.wait();
    }
    queue.wait();
    sycl::free(memory, queue);
  } else if (what == "hold") {
    for (long i = 0; i < count; ++i)
      sycl::malloc_device(64, queue);
  }
}

int main(int, char **argv) {
  const std::string what = argv[1];
  const long count = std::atol(argv[2]), threads = std::atol(argv[3]);
  sycl::queue queue{sycl::property::queue::in_order()};
  work(queue, what, 1000);
  const long before = resident_bytes();
  std::atomic<long> nanos{0};
  std::vector<std::thread> workers;
  for (long i = 0; i < threads; ++i)
    workers.emplace_back([&] {
      const double start = thread_nanos();
      work(queue, what, count);
      nanos += thread_nanos() - start;
    });
  for (auto &worker : workers)
    worker.join();
  std::printf("{\"nanos\": %.1f, \"grown_bytes\": %ld}\n", double(nanos) / (count * threads), resident_bytes() - before);
}
