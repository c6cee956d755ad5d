// A solver with two pointer bugs. docs/crashes.md finds them.
#include <csignal>
#include <cstdio>
#include <sycl/sycl.hpp>

constexpr size_t CELLS = 16 << 20;
class Smooth;
class Cool;

void smooth(sycl::queue &queue, float *grid) {
  float *scratch = sycl::malloc_device<float>(CELLS, queue);
  queue.copy(grid, scratch, CELLS);
  queue.parallel_for<Smooth>(CELLS, [=](size_t i) { grid[i] = (scratch[i] + scratch[(i + 1) % CELLS]) / 2; });
  sycl::free(scratch, queue);
}

void cool(sycl::queue &queue, float *grid) {
  queue.parallel_for<Cool>(CELLS, [=](size_t i) { grid[i] *= 0.5f; }).wait();
}

void enlarge(sycl::queue &queue, float *&grid) {
  float *larger = sycl::malloc_device<float>(2 * CELLS, queue);
  queue.copy(grid, larger, CELLS).wait();
  sycl::free(grid, queue);
  grid = larger;
}

// A GPU's driver prints the address of a fault. On the CPU device the program has to.
void print_faults() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  action.sa_sigaction = [](int, siginfo_t *info, void *) { std::printf("fault at %p\n", info->si_addr), std::fflush(stdout); };
  sigaction(SIGSEGV, &action, nullptr);
}

int main() {
  sycl::queue queue{sycl::property::queue::in_order{}};
  float *grid = sycl::malloc_device<float>(CELLS, queue);
  float *coarse = grid;
  queue.memset(grid, 0, CELLS * sizeof(float));
  cool(queue, coarse);
  smooth(queue, grid);
  enlarge(queue, grid);
  print_faults();
  cool(queue, coarse);
  sycl::free(grid, queue);
}
