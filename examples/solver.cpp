// Steady heat in a rod, in three phases: assemble, solve and draw. It frees all that it allocates.
#include <cstdio>
#include <sycl/sycl.hpp>

constexpr size_t CELLS = 2 << 20;

class Field {
public:
  Field(sycl::queue &queue, size_t per_cell) : queue(queue) {
    data = sycl::malloc_device<float>(CELLS * per_cell, queue);
  }
  Field(const Field &) = delete;
  ~Field() { release(); }

  void release() {
    queue.wait();
    sycl::free(std::exchange(data, nullptr), queue);
  }

  sycl::queue &queue;
  float *data;
};

void make_mesh(sycl::queue &queue, Field &mesh) {
  queue.parallel_for(CELLS * 5, [m = mesh.data](size_t i) { m[i] = 1 + i % 5; });
}

void assemble(sycl::queue &queue, Field &mesh, Field &matrix) {
  queue.parallel_for(CELLS, [m = mesh.data, a = matrix.data](size_t i) {
    a[3 * i] = m[5 * i] / m[5 * i + 4];
    a[3 * i + 1] = m[5 * i + 1] / m[5 * i + 4];
    a[3 * i + 2] = m[5 * i + 2] + m[5 * i + 3];
  });
}

void solve(sycl::queue &queue, Field &matrix, Field &heat) {
  queue.fill(heat.data, 0.0f, CELLS);
  for (int step = 0; step < 10; ++step) {
    Field inflow(queue, 2);
    queue.parallel_for(CELLS, [a = matrix.data, h = heat.data, f = inflow.data](size_t i) {
      f[2 * i] = a[3 * i] * h[(i + CELLS - 1) % CELLS];
      f[2 * i + 1] = a[3 * i + 1] * h[(i + 1) % CELLS];
    });
    queue.parallel_for(CELLS, [a = matrix.data, h = heat.data, f = inflow.data](size_t i) {
      h[i] = (100 + f[2 * i] + f[2 * i + 1]) / a[3 * i + 2];
    });
  }
}

float draw(sycl::queue &queue, Field &heat, Field &picture) {
  queue.parallel_for(CELLS * 3, [h = heat.data, p = picture.data](size_t i) { p[i] = h[i / 3] * (1 + i % 3); });
  float first;
  queue.copy(picture.data, &first, 1).wait();
  return first;
}

int main() {
  sycl::queue queue{sycl::property::queue::in_order()};
  Field mesh(queue, 5);
  Field matrix(queue, 3);
  Field heat(queue, 1);
  Field halo(queue, 1);
  Field picture(queue, 3);

  make_mesh(queue, mesh);
  assemble(queue, mesh, matrix);
  solve(queue, matrix, heat);
  std::printf("the first pixel is %.3f\n", draw(queue, heat, picture));
}
