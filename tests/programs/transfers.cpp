// Moves memory in each direction: itself, through a graph, and through what the runtime does for buffers.
#include "scenarios.hpp"
#include <future>
#include <vector>

OWN_FRAME void own_copies(sycl::queue &queue) {
  std::vector<char> host(3 * KiB);
  char *first = sycl::malloc_device<char>(3 * KiB, queue), *second = sycl::malloc_device<char>(3 * KiB, queue);
  for (int step = 0; step < 10; ++step) {
    queue.memcpy(first, host.data(), 3 * KiB); // @up
    queue.memcpy(second, first, 2 * KiB);      // @across
    queue.memcpy(host.data(), second, KiB);    // @down
  }
  sycl::ext::oneapi::experimental::command_graph graph{queue.get_context(), queue.get_device()};
  graph.add([&](sycl::handler &h) { h.memset(first, 0, 100); });
  auto executable = graph.finalize();
  for (int step = 0; step < 5; ++step)
    queue.ext_oneapi_graph(executable); // @replay
  queue.wait();
  sycl::free(first, queue);
  sycl::free(second, queue);
}

// The runtime must first bring the rest of the buffer to the device.
#define CHANGE(buffer) queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor(buffer, h, sycl::range<1>(4)), 'x'); })

OWN_FRAME void buffers(sycl::queue &queue) {
  std::vector<char> host(MiB);
  sycl::buffer<char> data(host.data(), MiB);
  CHANGE(data);                    // @upload
  data.get_host_access()[0] = 1; // @look
  CHANGE(data);                    // @upload-again
} // @write-back

// The second upload waits for the task, so a thread of the runtime's makes it.
OWN_FRAME void after_a_host_task(sycl::queue &queue) {
  std::promise<void> submitted;
  sycl::buffer<char> data{sycl::range<1>(MiB)};
  CHANGE(data);
  queue.submit([&](sycl::handler &h) { // @task
    sycl::accessor bytes(data, h, sycl::read_write_host_task);
    h.host_task([bytes, &submitted] { submitted.get_future().wait(), bytes[0] = 1; });
  });
  CHANGE(data); // @after-the-task
  CHANGE(data);
  submitted.set_value();
  queue.wait();
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {{"own", own_copies}, {"buffers", buffers}, {"host-task", after_a_host_task}});
}
