// Usage: callers PLUGIN. Leaks through one wrapper from two callers, and from a library that is then unloaded.
// With PLUGIN defined, this is that library.
#include <dlfcn.h>
#include <sycl/sycl.hpp>

#define KEEP_FRAME asm volatile("" ::: "memory")

#ifdef PLUGIN
extern "C" void leak_in_plugin(sycl::queue &queue) {
  sycl::malloc_device(300, queue); // @plugin
  KEEP_FRAME;
}
#else
namespace app {
template <class T> [[gnu::always_inline]] inline T *allocate(sycl::queue &queue, size_t count) {
  return sycl::malloc_device<T>(count, queue); // @inlined
}

[[gnu::noipa]] void *wrapper(sycl::queue &queue, size_t bytes) {
  void *memory = allocate<char>(queue, bytes); // @wrapper
  KEEP_FRAME;
  return memory;
}
} // namespace app

int main(int, char **argv) {
  sycl::queue queue;
  app::wrapper(queue, 100); // @first
  app::wrapper(queue, 200); // @second
  void *plugin = dlopen(argv[1], RTLD_NOW);
  reinterpret_cast<void (*)(sycl::queue &)>(dlsym(plugin, "leak_in_plugin"))(queue); // @call
  return dlclose(plugin);
}
#endif
