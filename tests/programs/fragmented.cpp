// Pools that report their blocks, and are refused memory while much of theirs is idle. The device has 128 MiB.
#include "scenarios.hpp"
#include <syclscope.h>
#include <vector>

namespace ext = sycl::ext::oneapi::experimental;

static char *new_segment(sycl::queue &queue, size_t bytes) {
  char *segment = sycl::malloc_device<char>(bytes, queue);
  CHECK(segment);
  syclscope_segment(segment, bytes);
  return segment;
}

OWN_FRAME void load_batch(char *block, size_t bytes) { syclscope_block_taken(block, bytes); }
OWN_FRAME void keep_label(char *block, size_t bytes) { syclscope_block_taken(block, bytes); } // @label

OWN_FRAME void be_refused(sycl::queue &queue, size_t bytes) {
  void *memory = nullptr;
  MAY_BE_REJECTED(memory = sycl::malloc_device(bytes, queue));
  CHECK(!memory);
}

// Each batch goes, and its label stays.
static void pinned(sycl::queue &queue) {
  std::vector<char *> segments;
  for (int batch = 0; batch < 15; ++batch) {
    segments.push_back(new_segment(queue, 8 * MiB));
    keep_label(segments.back(), 64 * KiB);
    load_batch(segments.back() + 64 * KiB, 6 * MiB);
  }
  for (char *segment : segments) syclscope_block_returned(segment + 64 * KiB);
  be_refused(queue, 32 * MiB);
  for (char *segment : segments) sycl::free(segment, queue);
}

// An inner pool has 80 MiB of an outer one's 120, with a label in the middle.
static void nested(sycl::queue &queue) {
  char *outer = new_segment(queue, 120 * MiB), *inner = outer + 10 * MiB;
  syclscope_block_taken(inner, 80 * MiB);
  syclscope_segment(inner, 80 * MiB);
  keep_label(inner + 35 * MiB, MiB);
  load_batch(outer, 10 * MiB);
  be_refused(queue, 50 * MiB);
  sycl::free(outer, queue);
}

// Sixty pages in one range. One block crosses three of them, and a label lies in the 41st.
static void mapped(sycl::queue &queue) {
  if (!queue.get_device().has(sycl::aspect::ext_oneapi_virtual_mem)) throw Unsupported{};
  constexpr size_t page = 2 * MiB, pages = 60;
  uintptr_t range = ext::reserve_virtual_mem(2 * pages * page, queue.get_context());
  std::vector<ext::physical_mem> physical;
  for (size_t number = 0; number < pages; ++number) {
    syclscope::segment_scope scope;
    physical.emplace_back(queue, page).map(range + number * page, page, ext::address_access_mode::read_write);
  }
  load_batch((char *)range, 5 * MiB);
  keep_label((char *)range + 80 * MiB, MiB);
  be_refused(queue, 100 * MiB);
  for (size_t number = 0; number < pages; ++number) ext::unmap((char *)range + number * page, page, queue.get_context());
  ext::free_virtual_mem(range, 2 * pages * page, queue.get_context());
}

// 1,900 segments, which are blocks of one large one, with a hundred labels each.
static void many(sycl::queue &queue) {
  char *outer = new_segment(queue, 120 * MiB);
  for (size_t number = 0; number < 1900; ++number) {
    char *inner = outer + number * 64 * KiB;
    syclscope_block_taken(inner, 64 * KiB);
    syclscope_segment(inner, 64 * KiB);
    for (size_t label = 0; label < 100; ++label) (label % 20 < 9 ? keep_label : load_batch)(inner + label * 512, 16 + label);
  }
  be_refused(queue, 50 * MiB);
  sycl::free(outer, queue);
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {{"pinned", pinned}, {"nested", nested}, {"mapped", mapped}, {"many", many}});
}
