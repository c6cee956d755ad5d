// Usage: native PROBE SCENARIO [LIBRARY..]. The oracle is glibc's backtrace().
#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#define FRAME __attribute__((noipa))
#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)

using Callback = unsigned (*)();
static Callback capture;
static const char *(*describe)(unsigned);
static char **libraries;

static long depth(unsigned id) {
  std::string text = describe(id);
  return std::count(text.begin(), text.end(), '\n');
}

static std::string line_for(void *address) {
  Dl_info info;
  link_map *module;
  CHECK(dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP));
  return info.dli_fname + ("+" + std::to_string((size_t)address - module->l_addr)) + "\n";
}

FRAME static unsigned checked() {
  unsigned id = capture();
  CHECK(id != 0);
  void *addresses[256];
  int count = backtrace(addresses, 256);
  std::string expected;
  for (int index = 1; index < count; index++) expected += line_for(addresses[index]);
  // The first frames are two different calls in this function.
  const char *callers = strchr(describe(id), '\n') + 1;
  if (expected != callers) fprintf(stderr, "expected\n%sfound\n%s", expected.c_str(), callers);
  CHECK(expected == callers);
  return id;
}

FRAME static unsigned left(unsigned path, int levels);
FRAME static unsigned right(unsigned path, int levels);
static inline unsigned descend(unsigned path, int levels) {
  return levels == 0 ? checked() : (path & 1 ? left : right)(path >> 1, levels - 1);
}
static unsigned left(unsigned path, int levels) { return descend(path, levels); }
static unsigned right(unsigned path, int levels) { return descend(path, levels); }

// All of these paths end at the same stack pointer.
FRAME static std::vector<unsigned> all_paths() {
  std::vector<unsigned> ids;
  for (unsigned path = 0; path < 3 * 64; path++) ids.push_back(left(path, 6));
  CHECK(std::set<unsigned>(ids.begin(), ids.end()).size() == 64);
  CHECK(std::equal(ids.begin() + 64, ids.end(), ids.begin()));
  return ids;
}

static void threads() {
  std::vector<std::vector<unsigned>> ids(8);
  std::vector<std::thread> workers;
  for (auto &own : ids) workers.emplace_back([&own] { own = all_paths(); });
  for (auto &worker : workers) worker.join();
  for (auto &own : ids) CHECK(own == ids[0]);
}

FRAME static unsigned realigned(int size) {
  alignas(128) volatile char fixed[128];
  volatile char *sized = (char *)alloca(size);
  fixed[0] = sized[0] = 0;
  return checked() + fixed[0];
}

FRAME static unsigned sized(int size, int inner_size) {
  volatile char *bytes = (char *)alloca(size);
  bytes[0] = 0;
  return realigned(inner_size) + bytes[0];
}

static void dynamic_frames() {
  std::set<unsigned> ids;
  for (int step = 0; step < 200; step++) ids.insert(sized(16 + step % 20 * 48, 1024 - step % 20 * 48));
  CHECK(ids.size() == 1);
}

static void deep() { CHECK(depth(left(0x5555, 1000)) == 256); }

static void reload() {
  std::map<int, unsigned> ids;
  std::set<void *> addresses;
  for (int round = 0; round < 9; round++) {
    void *library = dlopen(libraries[round % 3], RTLD_NOW);
    auto relay = (unsigned (*)(Callback))dlsym(library, "relay");
    unsigned id = relay(checked);
    CHECK(ids.emplace(round % 3, id).first->second == id);
    addresses.insert((void *)relay);
    dlclose(library);
  }
  CHECK(addresses.size() < 3);
}

static void relative_path() {
  std::string path = libraries[0];
  CHECK(chdir(path.substr(0, path.rfind('/')).c_str()) == 0);
  void *library = dlopen(("." + path.substr(path.rfind('/'))).c_str(), RTLD_NOW);
  CHECK(chdir("/") == 0);
  auto relay = (unsigned (*)(Callback))dlsym(library, "relay");
  CHECK(std::string(describe(relay(capture))).find(path + "+") == 0);
}

static void on_foreign_stack() {
  for (int round = 0; round < 2; round++) CHECK(depth(capture()) <= 1);
}

static void foreign_stacks() {
  const size_t size = 1 << 20;
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ucontext_t home, fiber;
  getcontext(&fiber);
  fiber.uc_stack = {memory, 0, size};
  fiber.uc_link = &home;
  makecontext(&fiber, on_foreign_stack, 0);
  swapcontext(&home, &fiber);

  struct sigaction action = {};
  action.sa_handler = [](int) { on_foreign_stack(); };
  action.sa_flags = SA_ONSTACK;
  sigaltstack(&fiber.uc_stack, nullptr);
  sigaction(SIGUSR1, &action, nullptr);
  raise(SIGUSR1);
  checked();
}

static void generated_code() {
  // push rax; call rdi; pop rcx; ret
  const unsigned char code[] = {0x50, 0xff, 0xd7, 0x59, 0xc3};
  void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
  CHECK(!strcmp(describe(((unsigned (*)(Callback))page)(capture)), "unknown\n"));
}

#define WRONG_TABLE(name, directive)                                                        \
  extern "C" unsigned name(Callback);                                                       \
  asm(".pushsection .text\n" #name ": .cfi_startproc\npush %rbp\nmov $8, %rbp\n" directive \
      "\ncall *%rdi\npop %rbp\nret\n.cfi_endproc\n.popsection")
WRONG_TABLE(claims_a_huge_frame, ".cfi_def_cfa_offset 0x40000000");
WRONG_TABLE(claims_no_frame, ".cfi_def_cfa_offset 0");
WRONG_TABLE(claims_a_frame_pointer, ".cfi_def_cfa %rbp, 16");

static void wrong_tables() {
  for (auto function : {claims_a_huge_frame, claims_no_frame, claims_a_frame_pointer})
    for (int round = 0; round < 2; round++) CHECK(depth(function(capture)) == 1);
}

struct CapturesLast {
  ~CapturesLast() { checked(); }
};

static void teardown() {
  static CapturesLast at_exit;
  std::thread([] {
    thread_local CapturesLast at_thread_end;
    checked();
    // A later key's destructor runs after the probe's.
    pthread_key_t key;
    pthread_key_create(&key, [](void *) { checked(); });
    pthread_setspecific(key, &key);
  }).join();
}

static void small_stack() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 64 << 10);
  pthread_t thread;
  pthread_create(&thread, &attributes, [](void *) { return (void *)(size_t)checked(); }, nullptr);
  pthread_join(thread, nullptr);
}

// New threads have cold caches, so they are often inside the loader when the fork comes.
static void forks() {
  std::atomic<bool> done = false;
  auto capture_in_new_thread = [] { std::thread([] { capture(); }).join(); };
  capture_in_new_thread();
  std::thread busy([&] {
    while (!done) capture_in_new_thread();
  });
  for (int round = 0; round < 50; round++) {
    if (fork() == 0) {
      alarm(20);
      _exit(dlopen(libraries[0], RTLD_NOW) ? 0 : 1);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
  }
  done = true;
  busy.join();

  CHECK(checked() > 1);
  if (fork() == 0) _exit(checked() == 1 ? 0 : 1);
  int status;
  CHECK(wait(&status) > 0 && status == 0);
}

int main(int, char **arguments) {
  alarm(60);
  void *probe = dlopen(arguments[1], RTLD_NOW);
  CHECK(probe);
  capture = (Callback)dlsym(probe, "probe_capture");
  describe = (decltype(describe))dlsym(probe, "probe_describe");
  libraries = arguments + 3;
  std::map<std::string, void (*)()>{
      {"paths", [] { all_paths(); }},     {"threads", threads},
      {"dynamic_frames", dynamic_frames}, {"deep", deep},
      {"reload", reload},                 {"relative_path", relative_path},
      {"foreign_stacks", foreign_stacks}, {"generated_code", generated_code},
      {"wrong_tables", wrong_tables},     {"teardown", teardown},
      {"small_stack", small_stack},       {"forks", forks},
  }.at(arguments[2])();
}
