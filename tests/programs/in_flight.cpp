// in_flight SCENARIO...|list: frees of memory that was given to the device. Those named `early-*` come before the work is
// known to have ended, and `safe-*` are correct. Under icpx the work is a kernel, and under g++ a fill.
#include "scenarios.hpp"
#include <chrono>
#include <dlfcn.h>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <syclscope.h>
#include <thread>
#include <ze_api.h>

namespace ext = sycl::ext::oneapi::experimental;
using sycl::event, sycl::queue;

constexpr size_t COUNT = 256, BYTES = COUNT * sizeof(int);
constexpr auto LEVEL_ZERO = sycl::backend::ext_oneapi_level_zero;

#ifdef __INTEL_LLVM_COMPILER
struct Clear {
  int *numbers;
  void operator()(sycl::id<1> i) const { numbers[i] = 0; }
};

OWN_FRAME event work(queue &on, int *numbers, const std::vector<event> &after = {}) {
  return on.parallel_for(sycl::range{COUNT}, after, Clear{numbers}); // @kernel
}

OWN_FRAME void work_without_event(queue &on, int *numbers) { ext::parallel_for(on, sycl::range{COUNT}, Clear{numbers}); }
#else
OWN_FRAME event work(queue &on, int *numbers, const std::vector<event> &after = {}) {
  return on.memset(numbers, 0, BYTES, after); // @fill
}

OWN_FRAME void work_without_event(queue &on, int *numbers) { ext::memset(on, numbers, 0, BYTES); }
#endif

OWN_FRAME int *allocate(queue &on) {
  return sycl::malloc_device<int>(COUNT, on); // @allocate
}

// Long enough for the work to end, so that a free that nothing orders does no harm.
void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(10)); }

OWN_FRAME void release(const sycl::context &context, void *memory) {
  linger();
  sycl::free(memory, context); // @free
}

// What each scenario starts with. `numbers` is freed when the scenario returns, and `other` once all work has ended.
struct Stage {
  queue &ordered;
  sycl::context context = ordered.get_context();
  queue second{context, ordered.get_device(), sycl::property::queue::in_order{}};
  queue unordered{context, ordered.get_device()};
  int *numbers = allocate(ordered), *other = allocate(ordered);

  int *take() { return std::exchange(numbers, nullptr); }

  ~Stage() {
    if (numbers) release(context, numbers);
    for (queue on : {ordered, second, unordered}) on.wait();
    sycl::free(other, context);
  }
};

// The loader's function of that name, on a queue of Level Zero.
#define ZE(on, name) reinterpret_cast<decltype(&name)>(level_zero_function(on, #name))

void *level_zero_function(queue &on, const char *name) {
  if (on.get_backend() != LEVEL_ZERO) throw Unsupported{};
  void *function = dlsym(dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  CHECK(function);
  return function;
}

int *allocate_in_level_zero(queue &on) {
  auto allocate = ZE(on, zeMemAllocDevice);
  ze_device_mem_alloc_desc_t description{ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  auto context = sycl::get_native<LEVEL_ZERO>(on.get_context());
  void *memory;
  CHECK(allocate(context, &description, BYTES, 64, sycl::get_native<LEVEL_ZERO>(on.get_device()), &memory) == 0);
  return static_cast<int *>(memory);
}

void free_by_policy(queue &on, ze_driver_memory_free_policy_ext_flags_t policy) {
  int *numbers = allocate_in_level_zero(on);
  work(on, numbers);
  ze_memory_free_ext_desc_t description{ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, nullptr, policy};
  CHECK(ZE(on, zeMemFreeExt)(sycl::get_native<LEVEL_ZERO>(on.get_context()), &description, numbers) == 0);
}

// On Intel's driver with no hardware a poll never says that work has ended.
template <class Poll> void work_and_poll(queue &on, int *numbers, Poll has_ended) {
  if (nothing_executes()) throw Unsupported{};
  event last = work(on, numbers);
  while (!has_ended(last)) std::this_thread::yield();
}

auto record_work(queue &on, int *numbers) {
  ext::command_graph graph{on.get_context(), on.get_device()};
  graph.begin_recording(on);
  work(on, numbers);
  graph.end_recording();
  return graph.finalize();
}

// Gives the work a block of a pool, and takes the block back at once.
int *work_in_a_pool(queue &on) {
  int *segment = sycl::malloc_device<int>(4 * COUNT, on);
  syclscope_segment(segment, 4 * BYTES);
  for (int round = 0; round < 3; ++round) {
    syclscope_block_taken(segment + COUNT, BYTES);
    work(on, segment + COUNT);
    syclscope_block_returned(segment + COUNT);
  }
  return segment;
}

void free_in_host_task(Stage &s, queue &on, const std::vector<event> &after) {
  on.submit([&](sycl::handler &h) {
    h.depends_on(after);
    h.host_task([context = s.context, numbers = s.take()] { release(context, numbers); });
  });
}

void *map_memory(queue &on, ext::physical_mem &physical) {
  uintptr_t range = ext::reserve_virtual_mem(physical.size(), on.get_context());
  return physical.map(range, physical.size(), ext::address_access_mode::read_write);
}

void work_in_mapped_memory(Stage &s, bool waits) {
  if (!s.ordered.get_device().has(sycl::aspect::ext_oneapi_virtual_mem) || nothing_executes()) throw Unsupported{};
  ext::physical_mem physical{s.ordered, 2 * MiB};
  void *mapped = map_memory(s.ordered, physical);
  event last = work(s.ordered, static_cast<int *>(mapped));
  if (waits) last.wait();
  ext::unmap(mapped, physical.size(), s.context);
  ext::free_virtual_mem(reinterpret_cast<uintptr_t>(mapped), physical.size(), s.context);
}

void fill_buffer(queue &on, sycl::buffer<char> &buffer, const std::vector<event> &after = {}) {
  static const std::vector<char> ones(BYTES, 1);
  on.submit([&](sycl::handler &h) {
    h.depends_on(after);
    h.copy(ones.data(), sycl::accessor(buffer, h, sycl::write_only));
  });
}

#define SCENARIO(name, ...) {name, [](queue &ordered) { Stage s{ordered}; __VA_ARGS__; }}

int main(int argc, char **argv) {
  std::initializer_list<Scenario> scenarios{
    SCENARIO("early-out-of-order", work(s.unordered, s.numbers)),
    SCENARIO("early-in-order", work(s.ordered, s.numbers)),
    SCENARIO("early-without-event", work_without_event(s.ordered, s.numbers)),
    SCENARIO("early-earlier-event", event first = work(s.ordered, s.numbers); work(s.ordered, s.numbers); first.wait()),
    SCENARIO("early-later-unordered-event", work(s.unordered, s.numbers); work(s.unordered, s.other).wait()),
    SCENARIO("early-first-of-two", work(s.unordered, s.numbers); work(s.unordered, s.numbers).wait()),
    SCENARIO("early-other-queue", work(s.ordered, s.numbers); work(s.second, s.other); s.second.wait()),
    SCENARIO("early-one-of-two-queues", work(s.ordered, s.numbers); work(s.second, s.numbers).wait()),
    SCENARIO("early-barrier-for-other-work",
             work(s.unordered, s.numbers);
             s.second.ext_oneapi_submit_barrier({work(s.unordered, s.other)}).wait()),
    // Some backends wait for all work in a free.
    SCENARIO("early-after-another-free", work(s.ordered, s.numbers); release(s.context, allocate(s.ordered))),
    // The runtime polls events to learn when it may release a buffer.
    SCENARIO("early-runtime-polls",
             event last = work(s.ordered, s.numbers);
             { sycl::buffer<char> buffer{BYTES}; fill_buffer(s.ordered, buffer, {last}); }
             linger();
             { sycl::buffer<char> buffer{BYTES}; fill_buffer(s.second, buffer); }),
    SCENARIO("early-independent-host-task", work(s.ordered, s.numbers); free_in_host_task(s, s.unordered, {}); s.unordered.wait()),
    SCENARIO("early-replay",
             auto graph = record_work(s.ordered, s.numbers);
             s.ordered.ext_oneapi_graph(graph);
             release(s.context, s.take())),
    SCENARIO("early-segment", release(s.context, work_in_a_pool(s.ordered))),
    SCENARIO("early-unmap", work_in_mapped_memory(s, false)),
    SCENARIO("early-level-zero-free",
             int *numbers = allocate_in_level_zero(s.ordered);
             work(s.ordered, numbers);
             CHECK(ZE(s.ordered, zeMemFree)(sycl::get_native<LEVEL_ZERO>(s.context), numbers) == 0)),

    SCENARIO("safe-event", work(s.unordered, s.numbers).wait()),
    SCENARIO("safe-queue", work(s.unordered, s.numbers); s.unordered.wait()),
    SCENARIO("safe-without-event", work_without_event(s.unordered, s.numbers); s.unordered.wait()),
    SCENARIO("safe-later-in-order-work", work_without_event(s.ordered, s.numbers); work(s.ordered, s.other).wait()),
    SCENARIO("safe-dependent-event", work(s.unordered, s.other, {work(s.unordered, s.numbers)}).wait()),
    SCENARIO("safe-chain-of-queues",
             work(s.ordered, s.numbers);
             work(s.second, s.other, {work(s.unordered, s.other, {work(s.ordered, s.other)})});
             s.second.wait()),
    SCENARIO("safe-another-thread-waits", std::thread{[last = work(s.unordered, s.numbers)]() mutable { last.wait(); }}.join()),
    SCENARIO("safe-barrier", work(s.unordered, s.numbers); s.unordered.ext_oneapi_submit_barrier().wait()),
    SCENARIO("safe-work-after-a-barrier",
             work(s.unordered, s.numbers);
             s.unordered.ext_oneapi_submit_barrier();
             work(s.unordered, s.other).wait()),
    SCENARIO("safe-barrier-on-another-queue",
             s.unordered.ext_oneapi_submit_barrier({work(s.ordered, s.numbers)});
             work(s.unordered, s.other).wait()),
    SCENARIO("safe-last-event", work_without_event(s.ordered, s.numbers); s.ordered.ext_oneapi_get_last_event()->wait()),
    SCENARIO("safe-polled-status",
             work_and_poll(s.unordered, s.numbers, [](event last) {
               using Status = sycl::info::event::command_execution_status;
               return last.get_info<Status>() == sycl::info::event_command_status::complete;
             })),
    SCENARIO("safe-polled-queue", work_and_poll(s.ordered, s.numbers, [&](event) { return s.ordered.ext_oneapi_empty(); })),
    SCENARIO("safe-profiled",
             queue timed{s.context, s.ordered.get_device(), sycl::property::queue::enable_profiling{}};
             MAY_BE_REJECTED(work(timed, s.numbers).get_profiling_info<sycl::info::event_profiling::command_end>())),
    SCENARIO("safe-host-accessor",
             sycl::buffer<char> buffer{BYTES};
             fill_buffer(s.unordered, buffer, {work(s.unordered, s.numbers)});
             sycl::host_accessor{buffer, sycl::read_only}),
    SCENARIO("safe-written-back-buffer",
             std::vector<char> result(BYTES);
             work(s.ordered, s.numbers);
             sycl::buffer<char> buffer{result};
             fill_buffer(s.ordered, buffer)),
    SCENARIO("safe-buffer", sycl::buffer<char> buffer{BYTES}; fill_buffer(s.unordered, buffer)),
    SCENARIO("safe-dependent-host-task", free_in_host_task(s, s.unordered, {work(s.unordered, s.numbers)})),
    SCENARIO("safe-in-order-host-task", work_without_event(s.ordered, s.numbers); free_in_host_task(s, s.ordered, {})),
    SCENARIO("safe-host-task-after-a-barrier",
             work(s.unordered, s.numbers);
             s.unordered.ext_oneapi_submit_barrier();
             free_in_host_task(s, s.unordered, {})),
    SCENARIO("safe-other-context",
             queue foreign{sycl::context{s.ordered.get_device()}, s.ordered.get_device()};
             int *own = allocate(foreign);
             work(foreign, own, {work(s.unordered, s.numbers)}).wait();
             sycl::free(own, foreign)),
    SCENARIO("safe-asynchronous-free",
             if (!s.ordered.get_device().has(sycl::aspect::ext_oneapi_async_memory_alloc)) throw Unsupported{};
             void *numbers = ext::async_malloc(s.ordered, sycl::usm::alloc::device, BYTES);
             work(s.ordered, static_cast<int *>(numbers));
             ext::async_free(s.ordered, numbers)),
    SCENARIO("safe-blocking-free", free_by_policy(s.ordered, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE)),
    SCENARIO("safe-deferred-free", free_by_policy(s.ordered, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE)),
    SCENARIO("safe-level-zero-event",
             auto wait = ZE(s.ordered, zeEventHostSynchronize);
             event last = work(s.ordered, s.numbers);
             CHECK(wait(sycl::get_native<LEVEL_ZERO>(last), UINT64_MAX) == 0)),
    SCENARIO("safe-level-zero-queue",
             // Debian 12's headers are older than this function.
             using Wait = ze_result_t (*)(ze_command_list_handle_t, uint64_t);
             auto wait = reinterpret_cast<Wait>(level_zero_function(s.ordered, "zeCommandListHostSynchronize"));
             auto native = sycl::get_native<LEVEL_ZERO>(s.ordered);
             if (!std::holds_alternative<ze_command_list_handle_t>(native)) throw Unsupported{};
             work(s.ordered, s.numbers);
             CHECK(wait(std::get<ze_command_list_handle_t>(native), UINT64_MAX) == 0)),
#if __LIBSYCL_MAJOR_VERSION >= 9
    SCENARIO("safe-device",
             sycl::device device = s.ordered.get_device();
             if (!device.has(sycl::aspect::ext_oneapi_device_wait)) throw Unsupported{};
             work(s.unordered, s.numbers);
             device.ext_oneapi_wait()),
#endif
    SCENARIO("safe-replay", auto graph = record_work(s.ordered, s.numbers); s.ordered.ext_oneapi_graph(graph).wait()),
    SCENARIO("safe-never-replayed", record_work(s.ordered, s.numbers)),
    SCENARIO("safe-pool", int *segment = work_in_a_pool(s.ordered); s.ordered.wait(); release(s.context, segment)),
    SCENARIO("safe-unmap", work_in_mapped_memory(s, true)),
  };
  for (int i = 1; i < argc; ++i) {
    if (run_scenario(2, argv + i - 1, scenarios) == UNSUPPORTED) std::printf("skipped %s\n", argv[i]);
  }
}
