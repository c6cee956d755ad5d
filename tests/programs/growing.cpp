// growing SCENARIO: 2.5 s of memory use that keeps rising, or only seems to. All of it is freed at the end.
#include "scenarios.hpp"
#include <chrono>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

constexpr int STEPS = 125;

// Sleeps to a schedule, so that slow steps do not stretch the run.
void finish_step() {
  static auto deadline = std::chrono::steady_clock::now();
  std::this_thread::sleep_until(deadline += std::chrono::milliseconds(20));
}

template <class Blocks> void free_all(const Blocks &blocks, sycl::queue &queue) {
  for (void *block : blocks) sycl::free(block, queue);
}

OWN_FRAME void list(sycl::queue &queue) {
  std::vector<void *> kept;
  for (int step = 0; step < STEPS; ++step, finish_step())
    kept.push_back(sycl::malloc_device(64 * KiB, queue)); // @list
  free_all(kept, queue);
}

// Each request is a little larger than the last, so no idle block ever fits.
OWN_FRAME void pool(sycl::queue &queue) {
  std::vector<void *> idle;
  for (int step = 0; step < STEPS; ++step, finish_step())
    idle.push_back(sycl::malloc_device(64 * KiB + step * 256, queue)); // @pool
  free_all(idle, queue);
}

// Five steps pile up 8 MiB of temporaries and drop them. Each step also keeps 4 KiB, from the same stack.
OWN_FRAME void sawtooth(sycl::queue &queue) {
  std::vector<void *> kept, temporaries;
  for (int step = 0; step < STEPS; ++step, finish_step()) {
    if (step % 5 == 0) free_all(std::exchange(temporaries, {}), queue);
    std::vector<size_t> sizes{4 * KiB};
    if (step % 5 != 0) sizes.push_back(2 * MiB);
    for (size_t size : sizes) {
      void *block = sycl::malloc_device(size, queue); // @sawtooth
      (size == 4 * KiB ? kept : temporaries).push_back(block);
    }
  }
  free_all(temporaries, queue);
  free_all(kept, queue);
}

OWN_FRAME void events(sycl::queue &queue) {
  void *block = sycl::malloc_device(64, queue);
  std::vector<sycl::event> kept;
  for (int step = 0; step < STEPS; ++step, finish_step()) {
    for (int fill = 0; fill < 50; ++fill) kept.push_back(queue.memset(block, 0, 64)); // @events
    queue.wait();
  }
  sycl::free(block, queue);
}

// The healthy ones, which deserve no growth finding.

OWN_FRAME void weights(sycl::queue &queue) {
  constexpr int loading_steps = 30;
  std::vector<void *> layers;
  for (int step = 0; step < loading_steps; ++step, finish_step())
    for (int layer = 0; layer < 10; ++layer) layers.push_back(sycl::malloc_device(64 * KiB, queue)); // @weights
  for (int step = loading_steps; step < STEPS; ++step) {
    void *activations = sycl::malloc_device(64 * KiB, queue);
    queue.memcpy(activations, layers[step], 64 * KiB).wait();
    finish_step();
    sycl::free(activations, queue);
  }
  free_all(layers, queue);
}

OWN_FRAME void cache(sycl::queue &queue) {
  constexpr size_t capacity = 35;
  std::deque<void *> entries;
  for (int step = 0; step < STEPS; ++step, finish_step()) {
    if (entries.size() == capacity) {
      sycl::free(entries.front(), queue);
      entries.pop_front();
    }
    entries.push_back(sycl::malloc_device(64 * KiB, queue)); // @cache
  }
  free_all(entries, queue);
}

OWN_FRAME void buffers(sycl::queue &queue) {
  std::vector<char> input(64 * KiB);
  for (int step = 0; step < STEPS; ++step) {
    sycl::buffer<char> buffer{input.size()};
    auto upload = [&](sycl::handler &h) { h.copy(input.data(), sycl::accessor(buffer, h, sycl::write_only)); };
    queue.submit(upload).wait(); // @buffers
    finish_step();
  }
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {
    {"list", list},
    {"pool", pool},
    {"sawtooth", sawtooth},
    {"events", events},
    {"weights", weights},
    {"cache", cache},
    {"buffers", buffers},
  });
}
