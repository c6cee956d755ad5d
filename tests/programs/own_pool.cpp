// Usage: own_pool [BLOCKS]. A caching allocator that reports its blocks, and a program that marks moments.
// It loads 1000 bytes, and then leaks BLOCKS blocks of 256.
#include <sycl/sycl.hpp>
#include <syclscope.h>

struct Pool {
  sycl::queue &queue;
  char *segment = nullptr;
  size_t used = 0;

  [[gnu::noipa]] void *take(size_t bytes) {
    if (!segment) {
      syclscope_segment_begin();
      segment = sycl::malloc_device<char>(8 << 20, queue);
      syclscope_segment_end();
    }
    void *block = segment + std::exchange(used, used + bytes);
    syclscope_block_taken(block, bytes);
    return block;
  }
};

int main(int argc, char **argv) {
  syclscope_mark("start");
  sycl::queue queue;
  Pool pool{queue};
  void *weights = pool.take(1000);
  syclscope_mark("loaded");
  for (int block = argc > 1 ? std::atoi(argv[1]) : 0; block > 0; --block)
    pool.take(256); // @block
  syclscope_mark("served");
  syclscope_block_returned(weights);
}
