/* Preloaded into a collector, to show what a power cut would leave of its log file.
   Each sync adds the file's length as a line of `syncs`. While there is a file `broken`, a sync fails instead, and what
   was not synced before is lost, as Linux may lose it. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int fdatasync(int file) {
  static off_t synced;
  struct stat status;
  fstat(file, &status);
  if (access("broken", F_OK) == 0) {
    for (off_t offset = synced; offset < status.st_size; offset++) pwrite(file, "", 1, offset);
    errno = EIO;
    return -1;
  }
  synced = status.st_size;
  FILE *syncs = fopen("syncs", "a");
  fprintf(syncs, "%lld\n", (long long)synced);
  return fclose(syncs);
}
