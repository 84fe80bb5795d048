// The caller's thread only watches, so that it can report while a long piece runs. No thread
// outlives the call, which keeps the library safe to fork.
#define _GNU_SOURCE
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "base/integer.h"

enum { MOST_THREADS = 64, NANOSECONDS_BETWEEN_REPORTS = 100 * 1000 * 1000 };

typedef struct {
  int count;
  bool (*work)(void *context, int number);
  void *context;
  atomic_int next, finished;
  atomic_bool is_stopped;
  pthread_mutex_t lock;
  pthread_cond_t has_left;
  int departures; // of the workers
} Job;

int parallel_width(void) {
  cpu_set_t cores;
  bool is_known = sched_getaffinity(0, sizeof cores, &cores) == 0;
  return is_known ? (int)int_min(CPU_COUNT(&cores), MOST_THREADS) : MOST_THREADS;
}

static void *take_pieces(void *context) {
  Job *job = context;
  for (int number; !job->is_stopped && (number = job->next++) < job->count; job->finished++)
    if (!job->work(job->context, number)) job->is_stopped = true;
  pthread_mutex_lock(&job->lock);
  job->departures++;
  pthread_cond_signal(&job->has_left);
  pthread_mutex_unlock(&job->lock);
  return NULL;
}

// Returns false if it is time to report before they have all left.
static bool await_workers(Job *job, int workers) {
  const long second = 1000L * 1000 * 1000;
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec += NANOSECONDS_BETWEEN_REPORTS;
  until = (struct timespec){until.tv_sec + until.tv_nsec / second, until.tv_nsec % second};
  pthread_mutex_lock(&job->lock);
  while (job->departures < workers && !pthread_cond_timedwait(&job->has_left, &job->lock, &until)) {
  }
  bool have_left = job->departures == workers;
  pthread_mutex_unlock(&job->lock);
  return have_left;
}

bool parallel_for(int count, bool (*work)(void *context, int number), void *context,
                  Progress progress) {
  Job job = {count, work, context, .lock = PTHREAD_MUTEX_INITIALIZER,
             .has_left = PTHREAD_COND_INITIALIZER};
  pthread_t threads[MOST_THREADS];
  int workers = 0, wanted = (int)int_min(parallel_width(), count);
  while (workers < wanted && !pthread_create(&threads[workers], NULL, take_pieces, &job)) workers++;
  if (!workers) take_pieces(&job);
  while (workers && progress.report && !job.is_stopped && !await_workers(&job, workers))
    if (!progress.report(progress.context, (double)job.finished / count)) job.is_stopped = true;
  while (workers) pthread_join(threads[--workers], NULL);
  return !job.is_stopped;
}
