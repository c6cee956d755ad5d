// Two images with backend storage, of which the second leaks. Built with icpx.
#include <sycl/sycl.hpp>

using Image = sycl::unsampled_image<2>;

static void use(sycl::queue &queue, Image &image) {
  queue
      .submit([&](sycl::handler &h) {
        sycl::unsampled_image_accessor<sycl::float4, 2, sycl::access_mode::write> pixels(image, h);
        h.single_task([=] { (void)pixels; });
      })
      .wait();
}

int main() {
  sycl::queue queue;
  Image freed(sycl::image_format::r8g8b8a8_unorm, sycl::range<2>(16, 8));
  auto *leaked = new Image(sycl::image_format::r32g32b32a32_sfloat, sycl::range<2>(10, 10)); // @leaked
  use(queue, *leaked);
  use(queue, freed);
}
