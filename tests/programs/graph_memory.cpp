// A graph that allocates, fills and frees 4096 bytes of its own, replayed three times.
#include <sycl/sycl.hpp>

#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>

namespace ext = sycl::ext::oneapi::experimental;

int main() {
  sycl::queue queue{sycl::property::queue::in_order{}};
  ext::command_graph graph{queue.get_context(), queue.get_device()};
  graph.begin_recording(queue);
  void *scratch = ext::async_malloc(queue, sycl::usm::alloc::device, 4096);
  queue.memset(scratch, 1, 4096);
  ext::async_free(queue, scratch);
  graph.end_recording();
  auto executable = graph.finalize();
  for (int replay = 0; replay < 3; ++replay) queue.ext_oneapi_graph(executable).wait();
}
