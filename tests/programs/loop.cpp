// Usage: loop WORK OPERATIONS THREADS
// Prints the CPU time per operation of the threads that did the work and of the others, and how much the process grew.
#include "touch_spirv.hpp"
#include <atomic>
#include <cstdio>
#include <ctime>
#include <dlfcn.h>
#include <fstream>
#include <sycl/sycl.hpp>
#include <thread>
#include <unistd.h>

static double nanos_of(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

// Without mapped files, such as a journal.
static long resident_bytes() {
  long total, resident, mapped;
  std::ifstream("/proc/self/statm") >> total >> resident >> mapped;
  return (resident - mapped) * sysconf(_SC_PAGESIZE);
}

// Made from OpenCL C, which needs no SYCL compiler.
static sycl::kernel &kernel(const sycl::queue &queue) {
#define CL(function) reinterpret_cast<decltype(&function)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #function))
  static sycl::kernel made = [&] {
    const char *source = "kernel void touch(global int *memory) { *memory = 1; }";
    cl_context context = sycl::get_native<sycl::backend::opencl>(queue.get_context());
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, nullptr, nullptr);
    CL(clBuildProgram)(program, 0, nullptr, nullptr, nullptr, nullptr);
    return sycl::make_kernel<sycl::backend::opencl>(CL(clCreateKernel)(program, "touch", nullptr), queue.get_context());
  }();
  return made;
}

static sycl::kernel &spirv_kernel(const sycl::queue &queue) {
  namespace ext = sycl::ext::oneapi::experimental;
  static sycl::kernel made = [&] {
    const auto *code = reinterpret_cast<const std::byte *>(TOUCH_SPIRV);
    auto source = ext::create_kernel_bundle_from_source(queue.get_context(), ext::source_language::spirv,
                                                        std::vector(code, code + sizeof TOUCH_SPIRV));
    return ext::build(source).ext_oneapi_get_kernel("touch");
  }();
  return made;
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
  } else if (what == "buffer-kernel") {
    for (long i = 0; i < count; ++i) {
      sycl::buffer<int> buffer(64);
      queue.submit([&](sycl::handler &h) {
        h.set_arg(0, sycl::accessor(buffer, h, sycl::write_only));
        h.single_task(kernel(queue));
      });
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
  } else if (what == "launch" || what == "launch-new-pointers") {
    const long step = what == "launch" ? 0 : 1;
    int *arrays[3];
    for (int *&array : arrays)
      array = sycl::malloc_device<int>(64 + step * count, queue);
    for (long i = 0; i < count; ++i) {
      queue.submit([&](sycl::handler &h) {
        h.set_args(arrays[0] + step * i, arrays[1], TouchView{arrays[2] + step * i, {4, 4, 4}}, int(i));
        h.single_task(spirv_kernel(queue));
      });
      if (i % 64 == 63)
        queue.wait();
    }
    queue.wait();
    for (int *array : arrays)
      sycl::free(array, queue);
  } else if (what == "upload" || what == "copy") {
    const std::vector<float> numbers(64, 1.5f);
    char *memory = sycl::malloc_device<char>(512, queue);
    const void *source = what == "copy" ? memory + 256 : static_cast<const void *>(numbers.data());
    for (long i = 0; i < count; ++i) {
      queue.memcpy(memory, source, 256);
      if (i % 64 == 63)
        queue.wait();
    }
    queue.wait();
    sycl::free(memory, queue);
  } else if (what == "hold") {
    for (long i = 0; i < count; ++i)
      sycl::malloc_device(64, queue);
  } else if (what == "sleep") {
    sycl::free(sycl::malloc_device(64, queue), queue);
    std::this_thread::sleep_for(std::chrono::milliseconds(count));
  }
}

int main(int, char **argv) {
  const std::string what = argv[1];
  const long count = std::atol(argv[2]), threads = std::atol(argv[3]);
  sycl::queue queue{sycl::property::queue::in_order()};
  work(queue, what, 1000);
  const long before = resident_bytes();
  const double all_before = nanos_of(CLOCK_PROCESS_CPUTIME_ID);
  std::atomic<long> nanos{0};
  std::vector<std::thread> workers;
  for (long i = 0; i < threads; ++i)
    workers.emplace_back([&] {
      const double start = nanos_of(CLOCK_THREAD_CPUTIME_ID);
      work(queue, what, count);
      nanos += nanos_of(CLOCK_THREAD_CPUTIME_ID) - start;
    });
  for (auto &worker : workers)
    worker.join();
  const double operations = count * threads, others = nanos_of(CLOCK_PROCESS_CPUTIME_ID) - all_before - nanos;
  std::printf("{\"nanos\": %.1f, \"other_nanos\": %.1f, \"grown_bytes\": %ld}\n", nanos / operations,
              others / operations, resident_bytes() - before);
  // sycl-trace aborts as the program exits.
  std::fflush(stdout);
}
