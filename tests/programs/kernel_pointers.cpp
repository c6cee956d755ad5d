// kernel_pointers SCENARIO...|list: kernels that are given the wrong memory, and near misses. Built with icpx.
// Only that of `crash` touches it, so that the others do no harm where kernels run.
#include "scenarios.hpp"
#include <csignal>
#include <sycl/ext/oneapi/backend/level_zero.hpp>
#include <syclscope.h>
#include <unistd.h>

namespace ext = sycl::ext::oneapi::experimental;
using sycl::queue;

constexpr size_t COUNT = 256, BYTES = COUNT * sizeof(int);

class Add;

OWN_FRAME sycl::event add(queue &on, int *to, const int *from, size_t count = 0) {
  return on.parallel_for<Add>(COUNT, [=](size_t i) { if (i < count) to[i] += from[i]; }); // @add
}

// A struct reaches the kernel by value, with no word of what is a pointer in it.
template <size_t EXTENTS> struct View {
  int *data;
  size_t extents[EXTENTS];
};

template <size_t EXTENTS> OWN_FRAME sycl::event clear(queue &on, int *data) {
  View<EXTENTS> view{data, {}};
  return on.parallel_for(COUNT, [=](size_t i) { if (i < view.extents[i % EXTENTS]) view.data[i] = 0; }); // @clear
}

// Of 64 and of 72 bytes.
constexpr auto clear_small = clear<7>;
constexpr auto clear_large = clear<8>;

OWN_FRAME int *allocate(queue &on, sycl::usm::alloc kind = sycl::usm::alloc::device, size_t count = COUNT) {
  return sycl::malloc<int>(count, on, kind); // @allocate
}

OWN_FRAME int *release(queue &on, int *numbers) {
  sycl::free(numbers, on); // @free
  return numbers;
}

OWN_FRAME void replay_add(queue &on, int *to, int *from) {
  ext::command_graph graph{on.get_context(), on.get_device()};
  graph.begin_recording(on);
  add(on, to, from);
  graph.end_recording();
  on.ext_oneapi_graph(graph.finalize()).wait(); // @replay
}

void other_context(queue &on, int *good) {
  queue foreign{sycl::context{on.get_device()}, on.get_device()};
  int *theirs = allocate(foreign, sycl::usm::alloc::host);
  add(on, good, theirs).wait();
  release(foreign, theirs);
}

// Two SYCL contexts, and one of Level Zero.
void same_native_context(queue &on, int *good) {
  constexpr auto LEVEL_ZERO = sycl::backend::ext_oneapi_level_zero;
  if (on.get_backend() != LEVEL_ZERO) throw Unsupported{};
  auto native = sycl::get_native<LEVEL_ZERO>(on.get_context());
  auto twin = sycl::make_context<LEVEL_ZERO>({native, {on.get_device()}, sycl::ext::oneapi::level_zero::ownership::keep});
  int *theirs = sycl::malloc_device<int>(COUNT, on.get_device(), twin);
  add(on, good, theirs).wait();
  sycl::free(theirs, twin);
}

void past_the_end(queue &on, int *) {
  for (size_t count : {COUNT, COUNT + 1, 4 * MiB}) {
    for (auto kind : {sycl::usm::alloc::device, sycl::usm::alloc::shared, sycl::usm::alloc::host}) {
      int *array = allocate(on, kind, count);
      add(on, array, array + count).wait();
      release(on, array);
    }
  }
}

void past_the_end_where_another_was(queue &on, int *) {
  int *first = allocate(on), *second = allocate(on);
  release(on, second);
  release(on, first);
  usleep(10);
  int *array = allocate(on);
  add(on, array, array + COUNT).wait();
  release(on, array);
}

void virtual_memory(queue &on, int *good) {
  if (!on.get_device().has(sycl::aspect::ext_oneapi_virtual_mem) || nothing_executes()) throw Unsupported{};
  constexpr size_t PIECE = 2 * MiB;
  uintptr_t range = ext::reserve_virtual_mem(2 * PIECE, on.get_context());
  ext::physical_mem physical{on, PIECE};
  auto *mapped = static_cast<int *>(physical.map(range + PIECE, PIECE, ext::address_access_mode::read_write));
  add(on, mapped, reinterpret_cast<int *>(range)).wait();
  ext::unmap(mapped, PIECE, on.get_context());
  ext::free_virtual_mem(range, 2 * PIECE, on.get_context());
}

void imported(queue &on, int *good) {
  if (on.get_device().is_cpu()) throw Unsupported{};
  auto *host = static_cast<int *>(aligned_alloc(4096, MiB));
  ext::prepare_for_device_copy(host, MiB, on);
  add(on, good, host + 1).wait();
  ext::release_from_device_copy(host, on);
  free(host);
}

// As PyTorch's graphs do.
void returned_block(queue &on, int *good) {
  int *segment = allocate(on, sycl::usm::alloc::device, 4 * COUNT), *block = segment + COUNT;
  syclscope_segment(segment, 4 * BYTES);
  syclscope_block_taken(block, BYTES);
  syclscope_block_returned(block);
  add(on, good, block);
  replay_add(on, good, block);
  release(on, segment);
}

void word_in_a_block(queue &on, int *) {
  int *segment = allocate(on, sycl::usm::alloc::device, 4 * COUNT);
  syclscope_segment(segment, 4 * BYTES);
  syclscope_block_taken(segment, BYTES);
  clear_small(on, segment);
  syclscope_block_returned(segment);
  clear_small(on, release(on, segment));
}

void unaligned_word(queue &on, int *) {
  struct [[gnu::packed]] {
    int count;
    uintptr_t data;
  } odd{0, reinterpret_cast<uintptr_t>(release(on, allocate(on)))};
  on.single_task([=] { if (odd.count) *reinterpret_cast<int *>(odd.data) = 0; });
}

// The kernel asks for work-groups that no device has.
void refused(queue &on, int *) {
  int *numbers = allocate(on);
  try {
    on.parallel_for(sycl::nd_range<1>{1 << 20, 1 << 20}, [=](sycl::nd_item<1>) { numbers[0] = 0; });
  } catch (const sycl::exception &) {
    release(on, numbers);
    return;
  }
  on.wait();
  release(on, numbers);
  throw Unsupported{};
}

void reduction(queue &on, int *) {
  int *sum = allocate(on, sycl::usm::alloc::shared);
  auto count = [](sycl::nd_item<1>, auto &sum) { sum *= 1; };
  for (int round = 0; round < 5; ++round) {
    on.parallel_for(sycl::nd_range<1>{COUNT * 16, 64}, sycl::reduction(sum, std::multiplies<int>()), count);
    usleep(20'000);
  }
  on.wait();
  release(on, sum);
}

// Leaves one launch that has ended, and then two of `add` and one of `clear` that are not known to.
std::array<int *, 2> leave_work(queue &on, int *good) {
  // The odd size leaves a gap after it.
  int *unused = allocate(on), *large = allocate(on, sycl::usm::alloc::device, 4 * MiB + 1);
  clear_large(on, good).wait();
  for (int round = 0; round < 2; ++round) add(on, good, large);
  clear_small(on, good);
  return {large, unused};
}

// Where kernels run, this one goes far past the end of its memory.
void crash(queue &on, int *good) {
  auto [used, unused] = leave_work(on, good);
  std::printf("{\"used\": \"%p\", \"unused\": \"%p\"}\n", used, unused);
  std::fflush(stdout);
  if (on.get_device().is_cpu()) add(on, good + (size_t{1} << 45), good, COUNT).wait();
  else add(on, good, good);
  // Intel's driver has a handler that would swallow it.
  signal(SIGSEGV, SIG_DFL);
  raise(SIGSEGV);
}

void lose_the_device(queue &on, int *good) {
  leave_work(on, good);
  MAY_BE_REJECTED(on.memset(good, 0, 77)); // @fatal
  MAY_BE_REJECTED(on.wait());
}

// Keeps an allocation for each step, and a cache that each step uses.
void keep(queue &on, int *cache) {
  std::vector<int *> kept;
  for (int step = 0; step < 150; ++step) {
    kept.push_back(sycl::malloc_device<int>(16 * KiB, on)); // @kept
    add(on, kept.back(), cache).wait();
    usleep(15'000);
  }
  for (int *numbers : kept) release(on, numbers);
}

void run_out(queue &on, int *) {
  int *old = sycl::malloc_device<int>(4 * MiB, on); // @old
  int *unused = sycl::malloc_device<int>(2 * MiB, on);
  int *busy = sycl::malloc_device<int>(MiB, on);
  add(on, old, old).wait();
  usleep(1'100'000);
  clear_large(on, busy).wait();
  CHECK(!sycl::malloc_device(60 * MiB, on));
}

// Memory that is live throughout a scenario.
struct Good {
  queue &on;
  int *numbers = allocate(on);
  ~Good() {
    MAY_BE_REJECTED(on.wait());
    sycl::free(numbers, on);
  }
};

#define SCENARIO(name, ...) {name, [](queue &on) { Good owner{on}; int *good = owner.numbers; __VA_ARGS__; }}

int main(int argc, char **argv) {
  std::initializer_list<Scenario> scenarios{
    SCENARIO("not-waited-for", int *shared = allocate(on, sycl::usm::alloc::shared); add(on, good, shared); release(on, shared)),
    SCENARIO("neighbour-not-waited-for", int *next = allocate(on); add(on, good, next); release(on, next)),
    SCENARIO("word-not-waited-for", int *numbers = allocate(on); clear_small(on, numbers); release(on, numbers)),
    SCENARIO("freed", add(on, good, release(on, allocate(on)))),
    SCENARIO("freed-shared", add(on, good, release(on, allocate(on, sycl::usm::alloc::shared)) + 1)),
    SCENARIO("freed-word", clear_small(on, release(on, allocate(on)))),
    SCENARIO("heap", std::vector<int> plain(COUNT); add(on, good, plain.data()).wait()),
    SCENARIO("stack", int plain[COUNT]; add(on, plain, plain + 1).wait()),
    SCENARIO("heap-in-a-graph", std::vector<int> plain(COUNT); replay_add(on, good, plain.data())),
    SCENARIO("other-context", other_context(on, good)),

    SCENARIO("silent-null", add(on, good, nullptr)),
    SCENARIO("silent-past-the-end", past_the_end(on, good)),
    SCENARIO("silent-past-the-end-where-another-was", past_the_end_where_another_was(on, good)),
    SCENARIO("silent-end-at-a-neighbour", int *next = allocate(on); add(on, next, next).wait(); add(on, good, good + COUNT); release(on, next)),
    SCENARIO("silent-pinned", int *pinned = allocate(on, sycl::usm::alloc::host); add(on, good, pinned).wait(); release(on, pinned)),
    SCENARIO("silent-virtual", virtual_memory(on, good)),
    SCENARIO("silent-same-native-context", same_native_context(on, good)),
    SCENARIO("silent-allocated-again", release(on, allocate(on)); int *again = allocate(on); add(on, good, again).wait(); release(on, again)),
    SCENARIO("silent-returned-block", returned_block(on, good)),
    SCENARIO("silent-heap-word", std::vector<int> plain(COUNT); clear_small(on, plain.data()).wait()),
    SCENARIO("silent-word-of-a-large-argument", int *numbers = allocate(on); clear_large(on, numbers); clear_large(on, release(on, numbers))),
    SCENARIO("silent-word-in-a-block", word_in_a_block(on, good)),
    SCENARIO("silent-unaligned-word", unaligned_word(on, good)),
    SCENARIO("silent-refused", refused(on, good)),
    SCENARIO("silent-reduction", reduction(on, good)),
    SCENARIO("silent-imported", imported(on, good)),

    SCENARIO("crash", crash(on, good)),
    SCENARIO("hang", leave_work(on, good); std::puts("ready"); std::fflush(stdout); pause()),
    SCENARIO("lost-device", lose_the_device(on, good)),
    SCENARIO("keep", keep(on, good)),
    SCENARIO("run-out", run_out(on, good)),
  };
  for (int i = 1; i < argc; ++i) {
    if (run_scenario(2, argv + i - 1, scenarios) == UNSUPPORTED) std::printf("skipped %s\n", argv[i]);
  }
}
