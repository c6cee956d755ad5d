// Ways in which events could go missing. The first argument names one.
#include "check.hpp"
#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <sycl/sycl.hpp>
#include <syclscope.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

constexpr size_t PAGE = 4096;

// Keeps the library from switching UR's tracing layer on.
static bool is_environment_frozen;
extern "C" int setenv(const char *name, const char *value, int overwrite) noexcept {
  return is_environment_frozen ? 0 : reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"))(name, value, overwrite);
}

static bool are_threads_refused;
extern "C" int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *data) noexcept {
  static auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return are_threads_refused ? EAGAIN : real(thread, options, run, data);
}

static char *map_pages(size_t count, int protection) {
  return static_cast<char *>(mmap(nullptr, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// Leaves a thread inside the library for good, half way through a record. A mark's name is measured first and copied
// later, so the fault on its second page arms the one on its first.
static void stall_a_record() {
  static char *pages = map_pages(2, PROT_READ | PROT_WRITE);
  static std::atomic<int> faults;
  std::memset(pages, 'x', PAGE + 512);
  mprotect(pages + PAGE, PAGE, PROT_NONE);
  std::signal(SIGSEGV, [](int) {
    if (++faults == 2)
      for (;;) pause();
    mprotect(pages + PAGE, PAGE, PROT_READ);
    mprotect(pages, PAGE, PROT_NONE);
  });
  std::thread([] { syclscope_mark(pages + PAGE - 512); }).detach();
  while (faults < 2) usleep(1000);
}

static void fill(sycl::queue &queue, void *memory, size_t bytes) {
  try {
    queue.memset(memory, 0, bytes).wait();
  } catch (const sycl::exception &) {
  }
}

static void use_after_free(sycl::queue &queue, size_t bytes) {
  void *freed = sycl::malloc_device(bytes, queue);
  sycl::free(freed, queue);
  fill(queue, freed, bytes);
}

static void wait_for_a_line(const char *word) {
  std::cout << word << std::endl;
  std::string line;
  std::getline(std::cin, line);
}

int main(int, char **argv) {
  const std::string what = argv[1];
  if (what == "beside-another-runtime") CHECK(dlopen(argv[2], RTLD_NOW | RTLD_LOCAL));
  if (what == "no-tracing-layer") {
    unsetenv("UR_ENABLE_LAYERS");
    is_environment_frozen = true;
  }
  if (what == "no-sender") {
    are_threads_refused = true;
    syclscope_mark("starts the recording");
    are_threads_refused = false;
  }
  sycl::queue queue{sycl::property::queue::in_order()};
  void *memory = sycl::malloc_device(1000, queue); // @held
  if (what == "unfinished") {
    stall_a_record();
    for (int i = 0; i < 100; ++i) sycl::free(sycl::malloc_device(50, queue), queue);
  }
  if (what == "crashing-copy") queue.memcpy(memory, map_pages(1, PROT_NONE), 1000).wait(); // @crashed
  if (what == "refused-fill") {
    fill(queue, memory, 1000);
    fill(queue, memory, 2000);
  }
  if (what == "many-fills") {
    wait_for_a_line("ready");
    for (int i = std::stoi(argv[2]); i > 0; --i) fill(queue, memory, 8);
    sycl::free(sycl::malloc_device(50, queue), queue);
    wait_for_a_line("done");
    return 0;
  }
  if (what == "misuse-then-flood") {
    wait_for_a_line("ready");
    use_after_free(queue, 300);
    for (int i = std::stoi(argv[2]); i > 0; --i) sycl::free(sycl::malloc_device(50, queue), queue);
    wait_for_a_line("done");
  }
  sycl::free(memory, queue);
}
