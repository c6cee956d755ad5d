// Two images with backend storage, of which the second leaks. Built with icpx.
// They are SYCL 1.2.1 images, since no DPC++ device takes the SYCL 2020 ones.
#include <sycl/sycl.hpp>

static void use(sycl::queue &queue, sycl::image<2> &image) {
  queue
      .submit([&](sycl::handler &h) {
        auto pixels = image.get_access<sycl::float4, sycl::access_mode::write>(h);
        h.single_task([=] { pixels.write(sycl::int2(0, 0), sycl::float4(1)); });
      })
      .wait();
}

int main() {
  sycl::queue queue;
  const auto rgba = sycl::image_channel_order::rgba;
  sycl::image<2> freed(rgba, sycl::image_channel_type::unorm_int8, sycl::range<2>(16, 8));
  use(queue, freed);
  use(queue, *new sycl::image<2>(rgba, sycl::image_channel_type::fp32, sycl::range<2>(10, 10)));
}
