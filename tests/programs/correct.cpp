// correct SCENARIO|list: programs with no mistake in them that a leak checker might still accuse.
#include "scenarios.hpp"
#include <future>
#include <optional>
#include <thread>
#include <vector>

constexpr size_t BLOCK = 4096;

struct Owner {
  explicit Owner(sycl::queue &queue) : queue(queue), block(sycl::malloc_device(BLOCK, queue)) {
    queue.memset(block, 1, BLOCK).wait();
  }
  ~Owner() { sycl::free(block, queue); }
  sycl::queue queue;
  void *block;
};

void upload(sycl::queue &queue, sycl::buffer<char> &buffer, char value) {
  std::vector<char> input(buffer.size(), value);
  queue.submit([&](sycl::handler &h) { h.copy(input.data(), sycl::accessor(buffer, h, sycl::write_only)); }).wait();
}

void static_destructor(sycl::queue &queue) { static Owner owner{queue}; }

void exit_handler(sycl::queue &queue) {
  static Owner *owner = new Owner{queue};
  std::atexit([] { delete owner; });
}

void thread_local_destructor(sycl::queue &queue) {
  auto use = [&] { thread_local Owner owner{queue}; };
  std::thread{use}.join();
  use();
}

// One thread frees what another allocated, while that one is handed the same addresses again.
void producer_consumer(sycl::queue &queue) {
  std::vector<std::promise<void *>> slots(200);
  std::vector<std::future<void *>> deliveries;
  for (auto &slot : slots) deliveries.push_back(slot.get_future());
  std::thread consumer{[&] {
    for (auto &delivery : deliveries) {
      void *block = delivery.get();
      CHECK(holds(queue, block, BLOCK, 7));
      sycl::free(block, queue);
    }
  }};
  for (auto &slot : slots) {
    void *block = sycl::malloc_device(BLOCK, queue);
    queue.memset(block, 7, BLOCK).wait();
    slot.set_value(block);
  }
  consumer.join();
}

// The free comes from one of the runtime's own threads.
void host_task(sycl::queue &queue) {
  void *block = sycl::malloc_device(BLOCK, queue);
  queue.memset(block, 1, BLOCK);
  auto release = [block, context = queue.get_context()] { sycl::free(block, context); };
  queue.submit([&](sycl::handler &h) { h.host_task(release); });
  queue.wait();
}

void contexts(sycl::queue &queue) {
  Owner outer{queue};
  for (int round = 0; round < 3; ++round) {
    sycl::queue own{sycl::context{queue.get_device()}, queue.get_device()};
    Owner inner{own};
    CHECK(holds(own, inner.block, BLOCK, 1));
  }
}

void sub_buffers(sycl::queue &queue) {
  sycl::buffer<char> whole{2 * BLOCK};
  upload(queue, whole, 1);
  sycl::buffer<char> second_half{whole, BLOCK, BLOCK};
  upload(queue, second_half, 2);
  auto words = whole.reinterpret<int>();
  sycl::host_accessor result{words, sycl::read_only};
  CHECK((result[0] == 0x01010101 && result[BLOCK / sizeof(int)] == 0x02020202) || nothing_executes());
}

void static_buffer(sycl::queue &queue) {
  static sycl::buffer<char> buffer{BLOCK};
  upload(queue, buffer, 1);
}

void vector_allocator(sycl::queue &queue) {
  using Allocator = sycl::usm_allocator<int, sycl::usm::alloc::shared>;
  std::vector<int, Allocator> numbers{Allocator{queue}};
  for (int number = 1; number <= 10000; ++number) numbers.push_back(number);
  queue.memset(numbers.data(), 0, numbers.size() * sizeof(int)).wait();
  CHECK(numbers.back() == 0 || nothing_executes());
}

void prefetch(sycl::queue &queue) {
  char *shared = sycl::malloc_shared<char>(BLOCK, queue);
  char *pinned = sycl::aligned_alloc_host<char>(256, BLOCK, queue);
  std::fill_n(shared, BLOCK, 3);
  queue.prefetch(shared, BLOCK);
  queue.memcpy(pinned, shared, BLOCK).wait();
  CHECK(pinned[BLOCK - 1] == 3 || nothing_executes());
  sycl::free(pinned, queue);
  sycl::free(shared, queue);
}

void barriers(sycl::queue &queue) {
  sycl::queue other{queue.get_context(), queue.get_device(), sycl::property::queue::in_order{}};
  Owner source{queue}, target{other};
  for (char round = 0; round < 20; ++round) {
    queue.memset(source.block, round, BLOCK);
    other.ext_oneapi_submit_barrier({queue.ext_oneapi_submit_barrier()});
    other.memcpy(target.block, source.block, BLOCK);
    CHECK(holds(other, target.block, BLOCK, round));
  }
}

// The graph outlives its memory, but is not replayed again.
void retired_graph(sycl::queue &queue) {
  std::optional<Owner> owner{queue};
  sycl::ext::oneapi::experimental::command_graph graph{queue.get_context(), queue.get_device()};
  graph.begin_recording(queue);
  queue.memset(owner->block, 5, BLOCK);
  graph.end_recording();
  auto executable = graph.finalize();
  queue.ext_oneapi_graph(executable).wait();
  CHECK(holds(queue, owner->block, BLOCK, 5));
  owner.reset();
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {
    {"static-destructor", static_destructor},
    {"exit-handler", exit_handler},
    {"thread-local-destructor", thread_local_destructor},
    {"producer-consumer", producer_consumer},
    {"host-task", host_task},
    {"contexts", contexts},
    {"sub-buffers", sub_buffers},
    {"static-buffer", static_buffer},
    {"vector-allocator", vector_allocator},
    {"prefetch", prefetch},
    {"barriers", barriers},
    {"retired-graph", retired_graph},
  });
}
