// Pools that tell syclscope of their segments and blocks: correct ones, and then ones with a mistake.
#include "scenarios.hpp"
#include <new>
#include <syclscope.h>

// On the CPU, the start of freed memory has the heap's own pointers.
constexpr size_t MIDDLE = 512;

OWN_FRAME char *plain(sycl::queue &queue, size_t bytes) {
  return sycl::malloc_device<char>(bytes, queue); // @plain
}

OWN_FRAME char *segment(sycl::queue &queue, size_t bytes) {
  syclscope::segment_scope scope;
  return sycl::malloc_device<char>(bytes, queue); // @segment
}

void clear(sycl::queue &queue, void *start, size_t bytes) { MAY_BE_REJECTED(queue.memset(start, 0, bytes).wait()) }

void take_and_return(void *block) {
  syclscope_block_taken(block, 100);
  syclscope_block_returned(block);
}

void leave_a_bracket_open() try {
  syclscope_segment_begin();
  throw std::bad_alloc();
} catch (const std::bad_alloc &) {
}

int main(int argc, char **argv) {
  using sycl::queue;
  return run_scenario(argc, argv, {
    {"reused-address", [](queue &q) {
      sycl::free(plain(q, 4 * KiB), q);
      char *base = segment(q, 4 * KiB);
      clear(q, base, 4 * KiB);
      sycl::free(base, q);
    }},
    {"cleared", [](queue &q) {
      char *base = segment(q, MiB);
      take_and_return(base);
      clear(q, base, MiB);
      sycl::free(base, q);
    }},
    {"cleared-while-used", [](queue &q) {
      char *base = segment(q, MiB);
      syclscope_block_taken(base, 100);
      clear(q, base, MiB);
      syclscope_block_returned(base);
      sycl::free(base, q);
    }},
    {"unbracketed", [](queue &q) {
      char *base = plain(q, MiB);
      take_and_return(base);
      clear(q, base, MiB);
      sycl::free(base, q);
    }},
    {"declared", [](queue &q) { syclscope_segment(plain(q, MiB), MiB); }},
    {"pool-in-a-pool", [](queue &q) {
      char *base = segment(q, MiB);
      syclscope_segment_begin();
      syclscope_block_taken(base, 64 * KiB);
      syclscope_segment_end();
      take_and_return(base);
      syclscope_block_returned(base);
      sycl::free(base, q);
    }},
    {"nested-brackets", [](queue &q) {
      syclscope_segment_begin();
      segment(q, MiB);
      plain(q, MiB);
      syclscope_segment_end();
    }},
    {"steady-blocks", [](queue &q) {
      char *base = segment(q, MiB);
      for (int round = 0; round < 5000; ++round) take_and_return(base);
    }},

    {"used-after-an-open-bracket", [](queue &q) {
      leave_a_bracket_open();
      char *memory = plain(q, 4 * KiB);
      sycl::free(memory, q);
      clear(q, memory + MIDDLE, 16);
    }},
    {"leaked-after-an-open-bracket", [](queue &q) {
      leave_a_bracket_open();
      segment(q, 2 * MiB);
      plain(q, MiB);
    }},
    {"freed-twice", [](queue &q) {
      char *base = segment(q, 4 * MiB);
      sycl::free(base, q);
      MAY_BE_REJECTED(sycl::free(base, q))
    }},
    {"used-after-free", [](queue &q) {
      char *base = segment(q, 4 * KiB);
      segment(q, 4 * KiB);
      sycl::free(base, q);
      clear(q, base + MIDDLE, 100);
    }},
    {"overrun", [](queue &q) { clear(q, segment(q, 4000), 4090); }},
    {"freed-in-another-context", [](queue &q) {
      char *base = segment(q, MiB);
      syclscope_block_taken(base, 100);
      MAY_BE_REJECTED(sycl::free(base, sycl::context{q.get_device()}))
    }},
  });
}
