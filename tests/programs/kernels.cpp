// Real kernels over USM and a buffer. Built with icpx.
#include <cstdio>
#include <sycl/sycl.hpp>

int main() {
  sycl::queue queue;
  int *squares = sycl::malloc_shared<int>(256, queue);
  queue.parallel_for(256, [=](sycl::id<1> i) { squares[i] = i * i; }).wait();

  std::vector<int> doubled(256);
  {
    sycl::buffer<int> output(doubled.data(), 256);
    queue.submit([&](sycl::handler &h) {
      sycl::accessor out(output, h, sycl::write_only);
      h.parallel_for(256, [=](sycl::id<1> i) { out[i] = 2 * squares[i]; });
    });
  }
  sycl::free(squares, queue);

  float *scratch = sycl::malloc_device<float>(100, queue); // @scratch
  queue.single_task([=] { scratch[0] = 1; }).wait();
  std::printf("%d\n", doubled[255]);
}
