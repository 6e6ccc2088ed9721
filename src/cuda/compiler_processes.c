// NVRTC parses one source at a time in each process, so several kernels compile in helper processes. A helper
// reads sources that end in a NUL from a socket, and answers each with a size and a binary.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/pool.h"
#include "compile/backend.h"
#include "cuda/compiler.h"

#define MOST_HELPERS 16 // each takes some hundreds of megabytes

typedef struct {
  const char *program, *arch;
  Translation *const *translations;
  size_t count, next;
} Queue;

void compiler_serve(Context *cx, const char *arch) {
  const NvrtcVersion version = compiler_load(cx);
  char *source = NULL;
  size_t capacity = 0;
  for (bool is_sent = true; is_sent && getdelim(&source, &capacity, '\0', stdin) > 0;) {
    Translation t = {.source = source};
    compiler_translate(version, arch, &t);
    is_sent = t.binary && fwrite(&t.binary_size, sizeof t.binary_size, 1, stdout) &&
              fwrite(t.binary, t.binary_size, 1, stdout) && !fflush(stdout);
    free(t.binary);
    free(t.error);
  }
  free(source);
}

// Gives 0 if it does not start.
static pid_t start_helper(const Queue *queue, int socket) {
  char *const words[] = {"mlxrun", COMPILER_WORD, (char *)queue->arch, NULL};
  posix_spawn_file_actions_t actions;
  if (posix_spawn_file_actions_init(&actions)) return 0;
  pid_t helper = 0;
  bool fails = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO) ||
               posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO) ||
               posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
               posix_spawn(&helper, queue->program, &actions, NULL, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  return fails ? 0 : helper;
}

static bool receive(int socket, void *bytes, size_t size) {
  return recv(socket, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static bool ask(int socket, Translation *translation) {
  size_t length = strlen(translation->source) + 1, size;
  if (send(socket, translation->source, length, MSG_NOSIGNAL) != (ssize_t)length ||
      !receive(socket, &size, sizeof size))
    return false;
  void *binary = malloc(size);
  if (!binary || !receive(socket, binary, size)) {
    free(binary);
    return false;
  }
  translation->binary = binary;
  translation->binary_size = size;
  return true;
}

static void keep_helper_busy(void *argument, int64_t index, int thread) {
  (void)index, (void)thread;
  Queue *queue = argument;
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets)) return;
  pid_t helper = start_helper(queue, sockets[1]);
  close(sockets[1]);
  for (bool is_alive = helper; is_alive;) {
    size_t next = __atomic_fetch_add(&queue->next, 1, __ATOMIC_RELAXED);
    is_alive = next < queue->count && ask(sockets[0], queue->translations[next]);
  }
  close(sockets[0]);
  if (helper) waitpid(helper, NULL, 0);
}

void compiler_translate_apart(const char *program, const char *arch, Translation *const *translations,
                              size_t count) {
  Queue queue = {program, arch, translations, .count = count};
  pool_run(min64(min64((int64_t)count, pool_threads()), MOST_HELPERS), keep_helper_busy, &queue);
}
