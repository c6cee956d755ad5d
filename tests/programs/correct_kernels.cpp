// correct_kernels SCENARIO|list: kernels for which the runtime allocates on its own. Built with icpx.
// All are correct but graph-after-free.
#include "scenarios.hpp"

namespace ext = sycl::ext::oneapi::experimental;

constexpr int COUNT = 1024, SUM = COUNT * (COUNT - 1) / 2;

// Kernels do nothing on the software GPU.
bool runs_kernels(sycl::queue &queue) {
  return !nothing_executes() && queue.get_device().get_info<sycl::info::device::name>().rfind("Soft GPU", 0) != 0;
}

void reduction(sycl::queue &queue) {
  auto add_index = [](sycl::id<1> i, auto &sum) { sum += int(i); };
  int *in_usm = sycl::malloc_shared<int>(1, queue);
  *in_usm = 0;
  queue.parallel_for(sycl::range{COUNT}, sycl::reduction(in_usm, sycl::plus<>()), add_index).wait();

  int in_buffer = 0;
  {
    sycl::buffer<int> buffer{&in_buffer, 1};
    queue.submit([&](sycl::handler &h) {
      h.parallel_for(sycl::range{COUNT}, sycl::reduction(buffer, h, sycl::plus<>()), add_index);
    });
  }
  CHECK(!runs_kernels(queue) || (*in_usm == SUM && in_buffer == SUM));
  sycl::free(in_usm, queue);
}

// With external linkage, it would be in every module.
static ext::device_global<int> counter;

void device_global(sycl::queue &queue) {
  if (!runs_kernels(queue)) throw Unsupported{};
  int value = 41;
  queue.copy(&value, counter);
  // The requirement gives this kernel a module of its own, so the others still load where device globals fail.
  queue.single_task([]() [[sycl::device_has(sycl::aspect::usm_device_allocations)]] { counter.get() += 1; });
  queue.copy(counter, &value).wait();
  CHECK(value == 42);
}

void stream(sycl::queue &queue) {
  queue.submit([](sycl::handler &h) {
    sycl::stream out{1024, 128, h};
    h.single_task([=] { out << "from a kernel" << sycl::endl; });
  });
  queue.wait();
}

class Bundled;

void kernel_bundle(sycl::queue &queue) {
  auto bundle = sycl::get_kernel_bundle<sycl::bundle_state::executable>(queue.get_context(), {queue.get_device()},
                                                                        {sycl::get_kernel_id<Bundled>()});
  int *answer = sycl::malloc_shared<int>(1, queue);
  queue.submit([&](sycl::handler &h) {
    h.use_kernel_bundle(bundle);
    h.single_task<Bundled>([=] { *answer = 42; });
  });
  queue.wait();
  CHECK(!runs_kernels(queue) || *answer == 42);
  sycl::free(answer, queue);
}

auto record_increment(sycl::queue &queue, int *numbers) {
  ext::command_graph graph{queue.get_context(), queue.get_device()};
  graph.begin_recording(queue);
  queue.parallel_for(COUNT, [=](sycl::id<1> i) { numbers[i] += 1; });
  graph.end_recording();
  return graph.finalize();
}

void graph(sycl::queue &queue) {
  int *numbers = sycl::malloc_shared<int>(COUNT, queue);
  std::fill_n(numbers, COUNT, 0);
  auto executable = record_increment(queue, numbers);
  for (int replay = 0; replay < 3; ++replay) queue.ext_oneapi_graph(executable).wait();
  CHECK(!runs_kernels(queue) || numbers[COUNT - 1] == 3);
  sycl::free(numbers, queue);
}

OWN_FRAME void graph_after_free(sycl::queue &queue) {
  // A kernel that ran would write all over the heap.
  if (runs_kernels(queue)) throw Unsupported{};
  int *numbers = sycl::malloc_device<int>(COUNT, queue); // @graph-after-free-alloc
  auto executable = record_increment(queue, numbers);
  queue.ext_oneapi_graph(executable).wait();
  sycl::free(numbers, queue);                                 // @graph-after-free-free
  MAY_BE_REJECTED(queue.ext_oneapi_graph(executable).wait()); // @graph-after-free
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {
    {"reduction", reduction},
    {"device_global", device_global},
    {"stream", stream},
    {"kernel_bundle", kernel_bundle},
    {"graph", graph},
    {"graph-after-free", graph_after_free},
  });
}
