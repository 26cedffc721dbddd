// The process behind fuse_mount.py: slow_mount FOLDER MOUNT_POINT LINK_FILE
//
// It behaves as the client of a network file system does. Each request of the kernel is one round
// trip, requests overlap on one link, and the only cache and read-ahead are the kernel's. (A mount
// of an object store, such as rclone's, reads ahead for each open file itself. Its figures would
// show that policy, and not the loader's.)

#define _GNU_SOURCE
#define FUSE_USE_VERSION 312

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { kMaxRequestsInFlight = 256 };

// As in link.py.
static volatile struct {
  double delay, rate, failure_share;
  int64_t seed, pause_after, paused, requests, bytes_sent, failures;
} * shared;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static double link_free_at;
static int folder;

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// Waits for the delay, and then for the link to carry `bytes` after those of earlier requests.
static void RoundTrip(size_t bytes) {
  pthread_mutex_lock(&mutex);
  ++shared->requests;
  double due = Now() + shared->delay;
  if (bytes > 0 && shared->rate > 0) {
    due = link_free_at = (due > link_free_at ? due : link_free_at) + bytes / shared->rate;
  }
  pthread_mutex_unlock(&mutex);

  const struct timespec until = {(time_t)due, (long)((due - (time_t)due) * 1e9)};
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

// Counts a read as sent or as failed.
static int Delivers(size_t bytes) {
  while (shared->pause_after > 0 && shared->bytes_sent >= shared->pause_after) {
    shared->paused = 1;
    usleep(1000);
  }
  pthread_mutex_lock(&mutex);
  const int fails = drand48() < shared->failure_share;
  shared->failures += fails;
  shared->bytes_sent += fails ? 0 : bytes;
  pthread_mutex_unlock(&mutex);
  return !fails;
}

static const char* Relative(const char* path) { return path[1] ? path + 1 : "."; }

static void* Init(struct fuse_conn_info* connection, struct fuse_config* config) {
  connection->max_background = connection->congestion_threshold = kMaxRequestsInFlight;
  connection->want |= connection->capable & FUSE_CAP_SPLICE_WRITE;
  // As on NFS, attributes are kept for 3 s, and pages for as long as the file is unchanged.
  config->attr_timeout = config->entry_timeout = 3;
  config->auto_cache = config->use_ino = 1;
  puts("mounted");
  fflush(stdout);
  return NULL;
}

static int GetAttributes(const char* path, struct stat* info, struct fuse_file_info* file) {
  RoundTrip(0);
  return (file ? fstat(file->fh, info) : fstatat(folder, Relative(path), info, 0)) ? -errno : 0;
}

static int List(const char* path, void* list, fuse_fill_dir_t add, off_t offset,
                struct fuse_file_info* file, enum fuse_readdir_flags flags) {
  RoundTrip(0);
  DIR* entries = fdopendir(openat(folder, Relative(path), O_RDONLY | O_DIRECTORY));
  if (!entries) return -ENOENT;
  for (const struct dirent* entry; (entry = readdir(entries));) {
    const struct stat info = {.st_ino = entry->d_ino};
    add(list, entry->d_name, &info, 0, 0);
  }
  closedir(entries);
  return 0;
}

static int Open(const char* path, struct fuse_file_info* file) {
  RoundTrip(0);
  const int descriptor = openat(folder, Relative(path), O_RDONLY);
  file->fh = descriptor;
  return descriptor < 0 ? -errno : 0;
}

// Answers with a range of the open file, which libfuse splices.
static int Read(const char* path, struct fuse_bufvec** answer, size_t bytes, off_t offset,
                struct fuse_file_info* file) {
  const off_t left = lseek(file->fh, 0, SEEK_END) - offset;
  if (left < (off_t)bytes) bytes = left < 0 ? 0 : left;
  RoundTrip(bytes);
  if (!Delivers(bytes)) return -EIO;

  if (!(*answer = malloc(sizeof **answer))) return -ENOMEM;
  **answer = FUSE_BUFVEC_INIT(bytes);
  (*answer)->buf[0] = (struct fuse_buf){
      .size = bytes, .flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK, .fd = file->fh, .pos = offset};
  return 0;
}

static int Release(const char* path, struct fuse_file_info* file) { return close(file->fh); }

static void* UnmountAtEndOfInput(void* fuse) {
  while (getchar() != EOF) continue;
  fuse_unmount(fuse);
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  folder = open(argv[1], O_RDONLY | O_DIRECTORY);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0);
  if (folder < 0 || shared == MAP_FAILED) {
    perror("slow_mount");
    return 1;
  }
  srand48(shared->seed);

  const struct fuse_operations operations = {.init = Init,
                                             .getattr = GetAttributes,
                                             .readdir = List,
                                             .open = Open,
                                             .read_buf = Read,
                                             .release = Release};
  char* options[] = {argv[0], "-oro", NULL};
  struct fuse_args arguments = FUSE_ARGS_INIT(2, options);
  struct fuse* fuse = fuse_new(&arguments, &operations, sizeof operations, NULL);
  if (!fuse || fuse_mount(fuse, argv[2]) != 0) return 1;

  pthread_t watcher;
  pthread_create(&watcher, NULL, UnmountAtEndOfInput, fuse);
  struct fuse_loop_config* loop = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(loop, kMaxRequestsInFlight);
  return fuse_loop_mt(fuse, loop) != 0;
}
