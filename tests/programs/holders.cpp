// Usage: holders SCENARIO [MEBIBYTES]. Memory on two GPUs and on the host, with holders that are easy to get wrong.
#include "scenarios.hpp"
#include <csignal>
#include <syclscope.h>

std::vector<sycl::queue> gpus;
size_t given;

OWN_FRAME void *staging(size_t bytes) { return sycl::malloc_host(bytes, gpus[0]); }
OWN_FRAME void *weights(int gpu, size_t bytes) { return sycl::malloc_device(bytes, gpus[gpu]); }
OWN_FRAME void *activations(int gpu, size_t bytes) { return sycl::malloc_device(bytes, gpus[gpu]); }
OWN_FRAME void *request(int gpu, size_t bytes) { return sycl::malloc_device(bytes, gpus[gpu]); }
OWN_FRAME void *node() { return sycl::malloc_device(64 * KiB, gpus[0]); }

OWN_FRAME void tree(int depth) {
  if (depth == 0) return (void)node();
  tree(depth - 1);
  tree(depth - 1);
}

struct Field {
  void *values;
  OWN_FRAME explicit Field(size_t bytes) : values(sycl::malloc_device(bytes, gpus[0])) {}
};

OWN_FRAME void fields() {
  Field pressure{32 * MiB}; // @pressure
  Field velocity{24 * MiB + given}; // @velocity
  Field mask{8 * MiB}; // @mask
}

OWN_FRAME void two_lines() {
  sycl::malloc_device(60 * MiB, gpus[0]);
  sycl::malloc_device(given, gpus[0]); // @second-line
}

OWN_FRAME void many_paths() {
  tree(10);
  for (int layer = 0; layer < 3; ++layer) weights(0, MiB);
}

int main(int argc, char **argv) {
  using sycl::queue;
  for (const sycl::device &device : sycl::device::get_devices()) gpus.emplace_back(device);
  given = argc > 2 ? std::atoi(argv[2]) * MiB : 0;
  int status = run_scenario(argc, argv, {
    {"beside-host", [](queue &) { staging(200 * MiB), weights(0, 100 * MiB), request(0, 60 * MiB); }},
    {"other-gpu", [](queue &) { weights(0, 110 * MiB), activations(1, 90 * MiB), request(1, 60 * MiB); }},
    {"many-paths", [](queue &) { many_paths(), request(0, 100 * MiB); }},
    {"many-paths-waiting", [](queue &) { many_paths(), std::getchar(); }},
    {"fields", [](queue &) { fields(); }},
    {"retries", [](queue &) {
      weights(0, 100 * MiB);
      for (int attempt = 0; attempt < 5; ++attempt) request(0, 40 * MiB);
    }},
    {"two-lines", [](queue &) { two_lines(); }},
    {"second-gpu", [](queue &) { sycl::free(weights(0, 120 * MiB), gpus[0]), activations(1, given); }},
    {"weights", [](queue &) { weights(0, given); }},
    {"staging", [](queue &) { weights(0, MiB), staging(given); }},
    {"two-phases", [](queue &) {
      sycl::free(weights(0, 50 * MiB), gpus[0]);
      sycl::free(activations(0, given), gpus[0]);
    }},
    {"between-marks", [](queue &) {
      weights(0, 10 * MiB);
      syclscope_mark("before");
      sycl::free(activations(0, 50 * MiB), gpus[0]);
      syclscope_mark("after");
    }},
    {"crash", [](queue &) { weights(0, given), std::raise(SIGSEGV); }},
    {"exception", [](queue &) { weights(0, given), throw std::runtime_error("uncaught"); }},
    {"status", [](queue &) { weights(0, given), gpus.clear(), std::exit(1); }},
  });
  gpus.clear();
  return status;
}
