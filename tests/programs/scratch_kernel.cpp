// Two kernels, of which one has a private array that no register file holds. Built with icpx.
#include <sycl/sycl.hpp>

class Greedy;
class Modest;

int main() {
  sycl::queue queue;
  int *numbers = sycl::malloc_device<int>(4096, queue);
  queue.single_task<Modest>([=] { numbers[0] = 1; });
  queue.parallel_for<Greedy>(sycl::nd_range<1>{32, 32}, [=](sycl::nd_item<1> item) {
    int own[1024];
    for (int index = 0; index < 1024; ++index) own[numbers[index] & 1023] = index;
    numbers[item.get_global_id(0)] = own[numbers[item.get_global_id(0)] & 1023];
  });
  queue.wait();
  sycl::free(numbers, queue);
}
