// Independent pieces of work, shared among the host's cores.
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/progress.h"

// How many pieces run at once.
int parallel_width(void);

// Calls `work` with each number below `count`, starting them in order. None is started after one
// has returned false or `progress` has asked to stop, and then this returns false. `progress` is
// called only in the caller's thread, and only if the work is slow enough for a person to notice.
bool parallel_for(int count, bool (*work)(void *context, int number), void *context,
                  Progress progress);

#endif
