/* Prints how long its exit is held up, in a time that passes only while the main thread waits. So the figure does not
   depend on how busy the machine is. It exits when its input ends, and needs no SYCL. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <syclscope.h>
#include <time.h>
#include <unistd.h>

static const long long SECOND = 1000000000, START = 1000 * SECOND;
static __thread int is_exiting;
static long long waited;

static long long nanos(const struct timespec *time) { return time->tv_sec * SECOND + time->tv_nsec; }

static void wait_for(long long span) {
  waited += span;
  dprintf(1, "%lld\n", waited / 1000000);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!is_exiting || clock != CLOCK_MONOTONIC) return syscall(SYS_clock_gettime, clock, time);
  *time = (struct timespec){(START + waited) / SECOND, waited % SECOND};
  return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
  if (!is_exiting) return syscall(SYS_clock_nanosleep, clock, flags, time, left) ? errno : 0;
  /* A nanosecond more, so that a loop up to a deadline ends. */
  wait_for(nanos(time) - (flags & TIMER_ABSTIME ? START + waited : 0) + 1);
  return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
  int error = clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
  return error ? (errno = error, -1) : 0;
}

/* Rust's locks and condition variables wait through this. */
long syscall(long number, ...) {
  static long (*real)(long, ...);
  if (!real) real = dlsym(RTLD_NEXT, "syscall");
  long words[6];
  va_list list;
  va_start(list, number);
  for (int word = 0; word < 6; word++) words[word] = va_arg(list, long);
  va_end(list);
  if (is_exiting && number == SYS_futex && ((int)words[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && words[3]) {
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, (const struct timespec *)words[3], NULL);
    errno = ETIMEDOUT;
    return -1;
  }
  return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int main(void) {
  static char block[512];
  syclscope_mark("start");
  syclscope_block_taken(block, sizeof block);
  dprintf(1, "0\n");
  while (getchar() != EOF) continue;
  is_exiting = 1;
  return 0;
}
