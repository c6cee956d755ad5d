// Usage: named SCENARIO. Programs that name their allocations, and open scopes.
#include "scenarios.hpp"
#include <sys/resource.h>
#include <sys/wait.h>
#include <syclscope.h>
#include <thread>
#include <unistd.h>

OWN_FRAME char *field(sycl::queue &queue, const char *name, size_t bytes) {
  char *memory = sycl::malloc_device<char>(bytes, queue); // @field
  if (name) syclscope_name(memory + bytes / 2, name);
  return memory;
}

// Leaks its pressure, whose address it prints.
void solver(sycl::queue &queue) {
  syclscope_mark("empty");
  syclscope_scope_begin("setup");
  char *pressure = field(queue, "pressure", 8 * MiB), *velocity = field(queue, nullptr, 4 * MiB);
  syclscope_scope_end();
  {
    syclscope::scope step("step");
    sycl::free(field(queue, nullptr, MiB), queue);
    syclscope::scope solve("solve");
    sycl::free(field(queue, "residual", 2 * MiB), queue);
  }
  // After the peak.
  syclscope_name(velocity, "velocity");
  syclscope_mark("full");
  sycl::free(velocity, queue);
  std::printf("%p\n", pressure);
}

void odd(sycl::queue &queue) {
  syclscope_scope_end();
  syclscope_name(nullptr, "null");
  syclscope_name(&queue, "host");
  for (const char *text : {static_cast<const char *>(nullptr), "", "outer"}) syclscope_scope_begin(text);
  std::thread([&] {
    field(queue, "other thread", 100);
    syclscope_scope_begin("never closed");
  }).join();
  std::string endless;
  while (endless.size() < MiB) endless += "€";
  field(queue, endless.c_str(), 200);
  syclscope_name(field(queue, "withdrawn", 300), nullptr);
  field(queue, "=<b>\x1b[2J\n\xff", 400);
  for (int depth = 0; depth < 1000; ++depth) syclscope_scope_begin("deep");
  field(queue, nullptr, 500);
  for (int depth = 0; depth < 1000; ++depth) syclscope_scope_end();
  if (fork() == 0) {
    static char block[700];
    syclscope_block_taken(block, sizeof block);
    _exit(0);
  }
  wait(nullptr);
  for (int depth = 0; depth < 10; ++depth) syclscope_scope_end();
  field(queue, "last", 600);
}

// Keeps one block in a thousand steps. It prints by how many KiB its own memory grew in the second half.
void million(sycl::queue &queue) {
  char *segment = field(queue, "pool", 8 * MiB), text[32];
  rusage halfway, end;
  for (int step = 0; step < 1'000'000; ++step) {
    std::sprintf(text, "step %d", step);
    syclscope::scope scope(text);
    char *block = segment + step / 1000 * 4 * KiB;
    syclscope_block_taken(block, 4 * KiB); // @block
    std::sprintf(text, "output %d", step);
    syclscope_name(block, text);
    if (step % 1000 < 999) syclscope_block_returned(block);
    else std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (step == 500'000) getrusage(RUSAGE_SELF, &halfway);
  }
  getrusage(RUSAGE_SELF, &end);
  std::printf("%ld\n", end.ru_maxrss - halfway.ru_maxrss);
}

int main(int argc, char **argv) {
  return run_scenario(argc, argv, {{"solver", solver}, {"odd", odd}, {"million", million}});
}
