// steps STEPS HELD: a loop shaped like training. Each step has a mark, makes device and host memory of random sizes,
// gives it to kernels, and frees it in reverse. Like history.cpp it holds HELD allocations, prints a live address and
// the one that it freed last, and waits for its input to end.
#include <cstdio>
#include <dlfcn.h>
#include <random>
#include <syclscope.h>
#include <sycl/sycl.hpp>

// Made from OpenCL C, which needs no SYCL compiler.
static sycl::kernel make_kernel(const sycl::queue &queue) {
#define CL(function) reinterpret_cast<decltype(&function)>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #function))
  const char *source = "kernel void layer(global int *in, global int *out) { *out = *in; }";
  cl_context context = sycl::get_native<sycl::backend::opencl>(queue.get_context());
  cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, nullptr, nullptr);
  CL(clBuildProgram)(program, 0, nullptr, nullptr, nullptr, nullptr);
  return sycl::make_kernel<sycl::backend::opencl>(CL(clCreateKernel)(program, "layer", nullptr), queue.get_context());
}

// Each depth is a call path of its own.
[[gnu::noinline]] static void *allocate(sycl::queue &queue, size_t bytes, int depth) {
  void *memory = depth > 0 ? allocate(queue, bytes, depth - 1) : sycl::malloc_device(bytes, queue);
  asm volatile("" ::: "memory"); // No tail call.
  return memory;
}

int main(int, char **argv) {
  sycl::queue queue{sycl::property::queue::in_order()};
  const sycl::kernel layer = make_kernel(queue);
  sycl::buffer<int> buffer(64);
  syclscope_mark("start");
  for (long held = std::atol(argv[2]); held > 0; --held)
    allocate(queue, 64, 0);
  std::mt19937 random(1);
  for (long step = std::atol(argv[1]); step > 0; --step) {
    syclscope_mark("step");
    for (int batch = 0; batch < 20; ++batch) {
      std::vector<void *> live{sycl::malloc_host(64 + random() % 4096, queue)};
      for (int depth = 0; depth < 100; ++depth) {
        void *input = live.back();
        live.push_back(allocate(queue, 64 + random() % 60000, depth % 20));
        queue.submit([&](sycl::handler &h) {
          h.set_args(input, live.back());
          h.single_task(layer);
        });
      }
      queue.wait();
      for (; !live.empty(); live.pop_back())
        sycl::free(live.back(), queue);
    }
  }
  void *live = allocate(queue, 100, 0), *freed = allocate(queue, 100, 1);
  sycl::free(freed, queue);
  sycl::buffer<int> late(64);
  syclscope_mark("end");
  std::printf("%p %p\n", live, freed);
  std::fflush(stdout);
  std::getchar();
}
