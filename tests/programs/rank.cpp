// One rank of a Slurm job on a pretended node. Its argument is "NODE RANK RANKS JOB".
#include <cstring>
#include <iostream>
#include <sstream>
#include <sycl/sycl.hpp>

static std::string node;

extern "C" int gethostname(char *name, size_t size) noexcept {
  std::strncpy(name, node.c_str(), size);
  return 0;
}

void keep(sycl::queue &queue, size_t bytes) {
  sycl::malloc_device(bytes, queue); // @kept
}

int main(int, char **argv) {
  std::istringstream words(argv[1]);
  std::string rank, ranks, job;
  std::getline(words >> node >> rank >> ranks >> std::ws, job, '\0');
  setenv("SLURM_JOB_ID", job.c_str(), 1);
  setenv("SLURM_STEP_ID", "0", 0);
  setenv("SLURM_PROCID", rank.c_str(), 1);
  setenv("SLURM_STEP_NUM_TASKS", ranks.c_str(), 1);
  setenv("SYCLSCOPE_INGEST_TOKEN_FILE", "ingest.token", 1); // Read only for TCP.

  sycl::queue queue;
  if (job == "first")
    sycl::malloc_device(1, queue); // @once
  // Each line of input is a count and a size: all but one of that many are a byte that is freed, and the last is kept.
  std::cout << "ready" << std::endl;
  for (size_t count, bytes; std::cin >> count >> bytes; std::cout << "done" << std::endl) {
    while (--count)
      sycl::free(sycl::malloc_device(1, queue), queue);
    keep(queue, bytes);
  }
}
