// advice_cases SCENARIO [changed]: memory that looks spare across a peak, and is or is not. Built with icpx.
// With `changed`, a scenario follows the advice that it gets without.
#include "../../include/syclscope.h"
#include "scenarios.hpp"

static bool changed;

OWN_FRAME void touch(sycl::queue &queue, char *memory) {
  queue.single_task([=] { *memory += 1; }); // @touch
}

OWN_FRAME void peak(sycl::queue &queue) {
  char *scratch = sycl::malloc_device<char>(8 * MiB, queue);
  touch(queue, scratch);
  queue.wait();
  sycl::free(scratch, queue);
}

// Hands out the pieces of one segment, and takes them back in the order of the queue, as PyTorch does.
struct Pool {
  sycl::queue &queue;
  char *segment = sycl::malloc_device<char>(64 * MiB, queue);
  bool taken[16] = {};

  OWN_FRAME char *take() {
    size_t slot = std::find(taken, taken + 16, false) - taken;
    taken[slot] = true;
    syclscope_block_taken(segment + slot * 4 * MiB, 4 * MiB);
    return segment + slot * 4 * MiB;
  }
  void give_back(char *block) {
    syclscope_block_returned(block);
    taken[(block - segment) / (4 * MiB)] = false;
  }
  ~Pool() {
    queue.wait();
    sycl::free(segment, queue);
  }
};

OWN_FRAME void pool(sycl::queue &queue) {
  Pool pool{queue};
  for (int step = 0; step < 20; ++step) {
    char *batch = pool.take(); // @batch
    char *hidden = pool.take();
    queue.single_task([=] { *hidden = *batch; }); // @forward
    if (changed) pool.give_back(batch);
    char *gradient = pool.take();
    queue.single_task([=] { *gradient = *hidden; });
    if (!changed) pool.give_back(batch);
    pool.give_back(hidden);
    pool.give_back(gradient);
  }
}

OWN_FRAME void idle(sycl::queue &queue) {
  std::vector<char> parked(4 * MiB);
  char *state = sycl::malloc_device<char>(4 * MiB, queue); // @state
  touch(queue, state);                                     // @before-the-peak
  if (changed) {
    queue.copy(state, parked.data(), 4 * MiB).wait();
    sycl::free(state, queue);
  }
  peak(queue);
  if (changed) {
    state = sycl::malloc_device<char>(4 * MiB, queue);
    queue.copy(parked.data(), state, 4 * MiB);
  }
  touch(queue, state); // @after-the-peak
  queue.wait();
  sycl::free(state, queue);
}

// No kernel is given `member`, which is in use all the same.
OWN_FRAME void table(sycl::queue &queue) {
  char *member = sycl::malloc_device<char>(4 * MiB, queue);
  char **table = sycl::malloc_device<char *>(1, queue);
  queue.copy(&member, table, 1).wait();
  peak(queue);
  queue.single_task([=] { **table = 1; }).wait();
  sycl::free(table, queue);
  sycl::free(member, queue);
}

// The host writes one array before the peak, and another that no kernel is given.
OWN_FRAME void shared(sycl::queue &queue) {
  char *input = sycl::malloc_shared<char>(4 * MiB, queue);
  char *log = sycl::malloc_shared<char>(2 * MiB, queue);
  *input = *log = 1;
  peak(queue);
  touch(queue, input);
  queue.wait();
  sycl::free(input, queue);
  sycl::free(log, queue);
}

OWN_FRAME void graph(sycl::queue &queue) {
  char *state = sycl::malloc_device<char>(4 * MiB, queue);
  sycl::ext::oneapi::experimental::command_graph graph{queue.get_context(), queue.get_device()};
  graph.begin_recording(queue);
  touch(queue, state);
  graph.end_recording();
  auto executable = graph.finalize();
  peak(queue);
  queue.ext_oneapi_graph(executable).wait();
  sycl::free(state, queue);
}

int main(int argc, char **argv) {
  changed = argc > 2;
  return run_scenario(argc, argv, {{"pool", pool}, {"idle", idle}, {"table", table}, {"shared", shared}, {"graph", graph}});
}
