// Buffers in every state that must, or must not, count as an allocation.
#include "check.hpp"
#include <sycl/sycl.hpp>
#include <vector>

static const int source[1024] = {5};

template <class Buffer> void write(sycl::queue &queue, Buffer &buffer) {
  queue.submit([&](sycl::handler &h) { h.copy(source, sycl::accessor(buffer, h, sycl::write_only)); }).wait();
}

int main() {
  sycl::queue queue;
  bool right = true;
  {
    sycl::buffer<int> whole(1024); // @whole
    sycl::buffer<int> part(whole, sycl::id<1>(256), sycl::range<1>(256)); // @part
    auto bytes = whole.reinterpret<char>(sycl::range<1>(4096));
    write(queue, part);
    right &= sycl::host_accessor(whole)[256] == 5 || nothing_executes(); // This maps it.
  }
  {
    std::vector<double> data(6, 1.5);
    sycl::buffer<double, 2> host_only(data.data(), sycl::range<2>(2, 3)); // @host-only
    right &= sycl::host_accessor(host_only)[1][2] == 1.5;
  }
  for (int i = 0; i < 5; ++i)
    sycl::buffer<float> unused(100); // Each gets the handle of the one before.
  {
    sycl::unsampled_image<2> image(sycl::image_format::r8g8b8a8_unorm, sycl::range<2>(8, 4)); // @image
    sycl::host_unsampled_image_accessor<sycl::float4, 2> pixels(image);
  }
  auto *leaked = new sycl::buffer<int>(300); // @leaked
  write(queue, *leaked);
  return !right;
}
