// Denoises a picture through buffers, and keeps the early stages' longer than it needs them.
#include <cstdio>
#include <sycl/sycl.hpp>
#include <vector>

constexpr size_t PIXELS = 1 << 20;
using Plane = sycl::buffer<float>;

// Each pixel of `to` is the mean of two of `from`.
void resample(sycl::queue &queue, Plane &from, Plane &to) {
  queue.submit([&](sycl::handler &commands) {
    sycl::accessor in(from, commands, sycl::read_only);
    sycl::accessor out(to, commands, sycl::write_only, sycl::no_init);
    commands.parallel_for(to.size(), [=](size_t i) { out[i] = (in[i % in.size()] + in[(i + 1) % in.size()]) / 2; });
  });
}

int main() {
  sycl::queue queue;
  std::vector<float> sensor(6 * PIXELS, 3), preview(2 * PIXELS);
  Plane raw(sensor.data(), sensor.size()); // @raw
  Plane thumbnail(preview.data(), preview.size());
  Plane grey(2 * PIXELS);
  Plane result(PIXELS);
  resample(queue, raw, grey); // @first
  resample(queue, grey, thumbnail);
  for (int pass = 0; pass < 4; ++pass) {
    Plane fine(4 * PIXELS);
    resample(queue, grey, fine);
    Plane smooth(3 * PIXELS);
    resample(queue, fine, smooth);
    Plane sharp(3 * PIXELS);
    resample(queue, smooth, sharp);
    resample(queue, sharp, result);
    queue.wait();
  }
  sycl::host_accessor pixels(result, sycl::read_only);
  std::printf("%.3f\n", pixels[0]);
}
