/* Preloaded into a process, this makes its Nth call that writes, renames or syncs go wrong, whoever makes the call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

static long left, seen;
static int armed, kills, is_full;

/* With a `number` of 0 it only counts. Unless it kills, the disk is full from that call on. */
void arm(long number, int by_kill) { left = number, kills = by_kill, seen = 0, is_full = 0, armed = 1; }
long disarm(void) { armed = 0; return seen; }

static int fails(int needs_room) {
  if (!armed) return 0;
  int is_due = __atomic_add_fetch(&seen, 1, __ATOMIC_SEQ_CST) == left;
  if (is_due && kills) kill(getpid(), SIGKILL);
  is_full |= is_due;
  if (!is_due && !(is_full && needs_room)) return 0;
  errno = ENOSPC;
  return 1;
}

static int is_on_disk(int fd) {
  struct stat found;
  return armed && fstat(fd, &found) == 0 && (S_ISREG(found.st_mode) || S_ISDIR(found.st_mode));
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, when, needs_room, parameters, arguments) \
  type name parameters { return (when) && fails(needs_room) ? -1 : REAL(name) arguments; }

/* A write that goes wrong has written half of its bytes. */
ssize_t write(int fd, const void *data, size_t size) {
  if (is_on_disk(fd) && seen + 1 == left) REAL(write)(fd, data, size / 2);
  return is_on_disk(fd) && fails(1) ? -1 : REAL(write)(fd, data, size);
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  return (flags & O_CREAT) && access(path, F_OK) && fails(1) ? -1 : REAL(open64)(path, flags, mode);
}

/* A killed process loses nothing that it has written, so the syncs themselves can be spared. */
int fsync(int fd) { return fails(0) ? -1 : 0; }
int fdatasync(int fd) { return fails(0) ? -1 : 0; }
void sync(void) { fails(0); }

ssize_t sendfile64(int, int, off64_t *, size_t);
int rename(const char *, const char *);
WRAP(ssize_t, pwrite64, is_on_disk(fd), 1, (int fd, const void *data, size_t size, off64_t at), (fd, data, size, at))
WRAP(ssize_t, sendfile64, 1, 1, (int to, int from, off64_t *at, size_t size), (to, from, at, size))
WRAP(int, ftruncate64, 1, 0, (int fd, off64_t size), (fd, size))
WRAP(int, rename, 1, 0, (const char *from, const char *to), (from, to))
WRAP(int, link, 1, 1, (const char *from, const char *to), (from, to))
WRAP(int, linkat, 1, 1, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
WRAP(int, symlink, 1, 1, (const char *target, const char *path), (target, path))
WRAP(int, mkdir, access(path, F_OK), 1, (const char *path, mode_t mode), (path, mode))
WRAP(int, rmdir, 1, 0, (const char *path), (path))
WRAP(int, unlink, 1, 0, (const char *path), (path))
WRAP(int, chmod, 1, 0, (const char *path, mode_t mode), (path, mode))
WRAP(int, utimensat, 1, 0, (int at, const char *path, const struct timespec *times, int flags), (at, path, times, flags))
