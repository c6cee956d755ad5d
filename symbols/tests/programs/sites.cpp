// Prints a label and the return address for each call of report(). Tests find lines by the
// comments at their ends.
#include <link.h>

#include <cstdio>

#define INLINED inline __attribute__((always_inline))
#define CALLED __attribute__((noinline))

CALLED void report(const char *label) {
  size_t address = (size_t)__builtin_return_address(0);
  printf("%s %zu\n", label, address - _r_debug.r_map->l_addr);
}

namespace app {
inline namespace _V1 {
template <typename T>
struct Pool {
  INLINED void grow(T) {
    report("inlined");  // grow
  }
};

static INLINED void reserve() {
  Pool<int>().grow(1);  // reserve
}

CALLED void load() {
  reserve();  // load
}
}  // namespace _V1

namespace {
CALLED void hidden(int count) {
  for (int index = 0; index < count; index++) report("local");  // hidden
}
}  // namespace

CALLED void train() {
  auto step = [](int) __attribute__((always_inline)) {
    report("lambda");  // step
  };
  step(1);  // train
}
}  // namespace app

int main() {
  app::load();
  app::hidden(1);
  app::train();
}
