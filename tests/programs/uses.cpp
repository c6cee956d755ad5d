// uses SCENARIO|list: correct kernels, copies and waits, for tests of what is recorded. Built with icpx.
// Each allocation has a size of its own, by which the tests find it.
#include "scenarios.hpp"
#include <cstring>
#include <sys/mman.h>
#include <thread>

namespace ext = sycl::ext::oneapi::experimental;

constexpr auto COMPLETE = sycl::info::event_command_status::complete;
// Both are made at run time, so that a kernel must be given them.
uint64_t secret() { return 0x5ec2e75ec2e75ec2 + (std::rand() < 0); }
char *ordinary_memory() {
  return static_cast<char *>(mmap(reinterpret_cast<void *>(0x5ec2e7000000), 4096, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}

// The compiler passes a struct's pointers on their own, unless they are numbers to it.
template <int Words> struct View { uint64_t data, rest[Words - 1]; };
struct [[gnu::packed]] Packed { char tag; uint64_t data; };
template <class T> char &first(const T &view) { return *reinterpret_cast<char *>(view.data); }

class Pointers; class Small; class Large; class Unaligned; class Accessors; class Touch;

OWN_FRAME void arguments(sycl::queue &queue) {
  char *a = sycl::malloc_device<char>(101, queue), *b = sycl::malloc_shared<char>(102, queue), *null = nullptr;
  asm("" : "+r"(null));
  queue.single_task<Pointers>([=] { *a = b[0] + (null ? *null : 0); }); // @pointers
  View<3> small{uint64_t(a), {secret(), uint64_t(ordinary_memory())}};
  queue.single_task<Small>([=] { first(small) = small.rest[0] + small.rest[1]; });
  View<100> large{uint64_t(a), {secret()}};
  std::fill_n(large.rest + 1, 98, uint64_t(b));
  queue.single_task<Large>([=] { first(large) = large.rest[first(large) & 63]; });
  Packed packed{1, uint64_t(b)};
  queue.single_task<Unaligned>([=] { first(packed) = packed.tag; });
  {
    sycl::buffer<char> buffer{1024};
    queue.submit([&](sycl::handler &h) {
      sycl::accessor out{buffer, h, sycl::write_only, sycl::no_init};
      h.single_task<Accessors>([=] { out[0] = 1; });
    });
    sycl::host_accessor{buffer};
  }
  queue.wait();
  sycl::free(a, queue);
  sycl::free(b, queue);
}

sycl::event touch(sycl::queue &queue, char *memory, std::vector<sycl::event> after = {}) {
  return queue.single_task<Touch>(after, [=] { *memory = 1; });
}

void order(sycl::queue &in_order) {
  sycl::queue queue{in_order.get_context(), in_order.get_device()};
  char *memory = sycl::malloc_shared<char>(101, queue);
  sycl::event kernel = touch(queue, memory);
  sycl::event fill = queue.memset(memory, 0, 101, kernel);
  queue.prefetch(memory, 101, fill);
  queue.ext_oneapi_submit_barrier({fill}).wait();
  queue.wait();
  sycl::free(memory, queue);
}

void polls(sycl::queue &queue) {
  char *memory = sycl::malloc_device<char>(101, queue);
  sycl::event kernel = touch(queue, memory);
  while (kernel.get_info<sycl::info::event::command_execution_status>() != COMPLETE) std::this_thread::yield();
  {
    // The runtime asks whether it can release the buffer.
    sycl::buffer<char> buffer{1};
    queue.submit([&](sycl::handler &h) { h.fill(sycl::accessor{buffer, h, sycl::write_only}, char(0)); });
    while (!queue.ext_oneapi_empty()) std::this_thread::yield();
  }
  sycl::free(memory, queue);
}

void tables(sycl::queue &queue) {
  char *a = sycl::malloc_device<char>(101, queue), *b = sycl::malloc_device<char>(102, queue);
  auto *device = sycl::malloc_device<uint64_t>(8193, queue);
  std::vector<uint64_t> table(8193, secret());
  queue.memcpy(device, table.data(), 64).wait();
  table[1] = uint64_t(a), table[2] = uint64_t(ordinary_memory()), table[8191] = uint64_t(b);
  queue.memcpy(device, table.data(), 64 * KiB).wait();
  queue.memcpy(device, table.data(), 64 * KiB + 8).wait();
  {
    sycl::buffer<uint64_t> buffer{table.data(), 2};
    queue.submit([&](sycl::handler &h) {
      sycl::accessor in{buffer, h, sycl::read_only};
      h.single_task([=] { *reinterpret_cast<char *>(in[1]) = 1; });
    });
  }
  for (void *memory : {(void *)a, (void *)b, (void *)device}) sycl::free(memory, queue);
}

void refused(sycl::queue &queue) {
  char *memory = sycl::malloc_device<char>(101, queue);
  size_t too_many = 2 * queue.get_device().get_info<sycl::info::device::max_work_group_size>();
  MAY_BE_REJECTED(queue.parallel_for(sycl::nd_range<1>{too_many, too_many}, [=](auto) { *memory = 1; }).wait());
  sycl::free(memory, queue);
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {
    {"arguments", arguments},
    {"order", order},
    {"polls", polls},
    {"tables", tables},
    {"refused", refused},
  });
}
