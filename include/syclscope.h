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
  SYCLSCOPE_BLOCK_RETURNED,
  SYCLSCOPE_SEGMENT,
  SYCLSCOPE_NAME,
  SYCLSCOPE_SCOPE_BEGIN,
  SYCLSCOPE_SCOPE_END
};

/* The argument of SYCLSCOPE_NAME. `bytes` is the size of the named object, or 0 if unknown. An allocation that is
 * far larger than that is taken to be a cache, and is not named. */
struct syclscope_named {
  const void *pointer;
  size_t bytes;
  const char *name;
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
      dlerror(); /* Clear the error, so that the program's next dlerror() does not return it. */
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

/* Names this moment, for `syclscope show --at`, `syclscope diff` and the report. */
static inline void syclscope_mark(const char *name) { syclscope_send(SYCLSCOPE_MARK, name, 0); }

/* Names the live allocation, or the pool's block, that `pointer` points into. The text is copied. */
static inline void syclscope_name(const void *pointer, const char *name) {
  struct syclscope_named named = {pointer, 0, name};
  syclscope_send(SYCLSCOPE_NAME, &named, 0);
}

/* What this thread allocates between these two calls is in the scope. Scopes nest, and the text is copied. */
static inline void syclscope_scope_begin(const char *name) { syclscope_send(SYCLSCOPE_SCOPE_BEGIN, name, 0); }
static inline void syclscope_scope_end(void) { syclscope_send(SYCLSCOPE_SCOPE_END, NULL, 0); }

/* Says that a range which the program already has is a pool's segment: reserved, but not live. */
static inline void syclscope_segment(const void *base, size_t bytes) { syclscope_send(SYCLSCOPE_SEGMENT, base, bytes); }

/* What this thread allocates between these two calls becomes a pool's segments. A begin with no end has no effect. */
static inline void syclscope_segment_begin(void) { syclscope_send(SYCLSCOPE_SEGMENT_BEGIN, NULL, 0); }
static inline void syclscope_segment_end(void) { syclscope_send(SYCLSCOPE_SEGMENT_END, NULL, 0); }

/* Call block_taken after the pool has chosen a block of a segment, and block_returned before the pool makes the block
 * available again. */
static inline void syclscope_block_taken(const void *block, size_t bytes) {
  syclscope_send(SYCLSCOPE_BLOCK_TAKEN, block, bytes);
}
static inline void syclscope_block_returned(const void *block) { syclscope_send(SYCLSCOPE_BLOCK_RETURNED, block, 0); }

#ifdef __cplusplus
namespace syclscope {

/* A scope that lasts as long as this object: `syclscope::scope solving("solve");` */
class scope {
public:
  explicit scope(const char *name) { syclscope_scope_begin(name); }
  ~scope() { syclscope_scope_end(); }

private:
  scope(const scope &);
  scope &operator=(const scope &);
};

/* Calls syclscope_segment_begin now, and syclscope_segment_end however the scope is left. */
class segment_scope {
public:
  segment_scope() { syclscope_segment_begin(); }
  ~segment_scope() { syclscope_segment_end(); }

private:
  segment_scope(const segment_scope &);
  segment_scope &operator=(const segment_scope &);
};

} /* namespace syclscope */
#endif

#endif
