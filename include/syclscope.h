/* Tells syclscope what only the program knows. Header-only, for C and C++; without syclscope
 * every call does nothing. With glibc before 2.34, link with -ldl.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef SYCLSCOPE_H
#define SYCLSCOPE_H

#include <dlfcn.h>
#include <stddef.h>

enum syclscope_note {
  SYCLSCOPE_MARK = 1,
  SYCLSCOPE_SEGMENT_BEGIN,
  SYCLSCOPE_SEGMENT_END,
  SYCLSCOPE_BLOCK_TAKEN,
  SYCLSCOPE_BLOCK_RETURNED
};

static inline void syclscope_send(enum syclscope_note note, const void *pointer, size_t bytes) {
  typedef void (*receiver)(enum syclscope_note, const void *, size_t);
  static char absent;
  static void *known;
  receiver call;
  void *found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!found) {
    found = dlsym(NULL /* RTLD_DEFAULT */, "syclscope_note_v1");
    if (!found) {
      dlerror(); /* The program must not find our error. */
      found = &absent;
    }
    __atomic_store_n(&known, found, __ATOMIC_RELAXED);
  }
  if (found != &absent) {
    __builtin_memcpy(&call, &found, sizeof call);
    call(note, pointer, bytes);
    __asm__ __volatile__(""); /* No tail call, which would take the caller off the stack. */
  }
}

/* Names this moment, for `syclscope diff`. */
static inline void syclscope_mark(const char *name) { syclscope_send(SYCLSCOPE_MARK, name, 0); }

/* What this thread allocates between these two is a pool's segment: reserved, but not live. */
static inline void syclscope_segment_begin(void) { syclscope_send(SYCLSCOPE_SEGMENT_BEGIN, NULL, 0); }
static inline void syclscope_segment_end(void) { syclscope_send(SYCLSCOPE_SEGMENT_END, NULL, 0); }

/* Call after the pool has chosen a block of a segment, and before it makes one available again. */
static inline void syclscope_block_taken(const void *block, size_t bytes) {
  syclscope_send(SYCLSCOPE_BLOCK_TAKEN, block, bytes);
}
static inline void syclscope_block_returned(const void *block) { syclscope_send(SYCLSCOPE_BLOCK_RETURNED, block, 0); }

#endif
