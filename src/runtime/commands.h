// A launch list with its numbers worked out: the very arguments that the driver is given.
#ifndef RUNTIME_COMMANDS_H
#define RUNTIME_COMMANDS_H

#include "runtime/modules.h"

typedef struct Command Command;
typedef struct {
  Command *items;
  int count;
} CommandList;

// What one call's commands refer to.
typedef struct {
  const Arguments *arguments; // its loop variables change as the commands are issued
  const LoadedModule *module;
  CUdeviceptr scratch, fault;
  CUfunction loop_tester; // or null
} CommandInputs;

// Only this allocates. The others need the context to be current.
CommandList commands_create(Arena *arena, const StepList *steps);
hier_status commands_fill(CommandList commands, const CommandInputs *inputs);
hier_status commands_issue(CommandList commands, const CommandInputs *inputs, CUstream stream);
// Destroys the graphs that issuing made for loops. Their work may still be running.
void commands_release(CommandList commands);

// For commands that are issued again and again, unchanged. All zeros is a new one.
typedef struct {
  int64_t issues;    // so far
  int64_t count;     // of the driver's calls in one
  CUgraphExec graph; // that has taken their place, or null
  bool was_tried;    // making that
} Replay;

// Like commands_issue(), on a stream that is not being captured, but by a graph once that pays.
hier_status commands_replay(CommandList commands, const CommandInputs *inputs, Replay *replay,
                            CUstream stream);
void replay_release(Replay *replay);

#endif
