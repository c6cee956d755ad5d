/* Usage: short_lived COUNT
   Starts COUNT copies of itself, one after another. Each takes a block and returns it, and needs no SYCL. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <syclscope.h>

extern char **environ;

int main(int count, char **arguments) {
  if (count == 1) {
    static char block[512];
    syclscope_mark("start");
    syclscope_block_taken(block, sizeof block);
    syclscope_block_returned(block);
    return 0;
  }
  for (int left = atoi(arguments[1]); left > 0; left--) {
    pid_t child;
    int status;
    if (posix_spawn(&child, arguments[0], NULL, NULL, (char *[]){arguments[0], NULL}, environ)) return 1;
    if (waitpid(child, &status, 0) != child || status != 0) return 1;
  }
  return 0;
}
