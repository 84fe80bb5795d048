/* libhierrt compiles array mathematics to GPU code while your program runs. This header is its
 * manual. It is valid C99 and C++, and needs no CUDA header and no CUDA link flag:
 *
 *     cc app.c $(pkg-config --cflags --libs hierrt)
 *
 * A first program makes three calls:
 *
 *     float x[4] = {1, 2, 3, 4}, y[4];
 *     int64_t shape[] = {4};
 *     hier_arg args[] = {hier_host_array("X", x, HIER_F32, 1, shape),
 *                        hier_host_array("Y", y, HIER_F32, 1, shape)};
 *     const char *source = "kernel twice(X: f32[N]) -> (Y: f32[N]) { Y[i] = 2 * X[i] }";
 *     hier_kernel *kernel;
 *     if (hier_compile(source, NULL, &kernel) || hier_run(kernel, args, 2, NULL))
 *       fprintf(stderr, "%s\n", hier_error_message());
 *     hier_free(kernel);
 *
 * The library never prints, exits or aborts because of its input. It copies what it keeps, so
 * strings, shapes and structs need only last for the call they are passed to.
 *
 * Threads. Any number of threads may use one hier_kernel at once, on any streams and GPUs. A
 * hier_call serves one thread and one stream at a time.
 *
 * Processes. CUDA does not survive fork(). In the child of a process that has used a GPU, calls
 * that need one return HIER_ERROR_FORKED; the interpreter and the functions that free still work.
 * Asking about GPUs, the driver or NVRTC counts as using one; hier_compile() and hier_emit() do
 * not, unless the architecture is "native".
 *
 * Compatibility. What this header offers is kept. Enums gain values and structs gain members at
 * their ends, so each struct opens with `struct_size`, which you set to its sizeof. A member left
 * zero takes its default.
 *
 * Environment.
 *     HIER_CUDA_DRIVER   the driver library to load, instead of libcuda.so.1
 *     HIER_NVRTC         the NVRTC library to load, instead of searching LD_LIBRARY_PATH,
 *                        CUDA_HOME, CUDA_PATH, /usr/local/cuda, /opt/cuda, CONDA_PREFIX and the
 *                        system's folders
 *     HIER_CACHE_DIR     the disk cache's folder, instead of $XDG_CACHE_HOME/hierc or
 *                        ~/.cache/hierc; "off" turns the cache off
 *     HIER_CACHE_MAX_MB  the size it is kept under; 256 by default
 *     HIER_LINE_INFO     1 ties the code that runs to its lines of source, for profilers
 */
#ifndef HIER_HIERRT_H
#define HIER_HIERRT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#define HIER_API __attribute__((visibility("default")))
#else
#define HIER_API
#endif

/* GCC takes a const pointer to be read, and would warn about an output that is not yet set. */
#if defined __GNUC__ && __GNUC__ >= 11
#define HIER_KEEPS_ADDRESS __attribute__((access(none, 2), always_inline))
#else
#define HIER_KEEPS_ADDRESS
#endif

#define HIER_VERSION "0.1.0"
#define HIER_VERSION_NUMBER 1000 /* for #if: 1000000 * major + 1000 * minor + patch */
#define HIER_MAX_RANK 16

/* The version of the library that is linked, which may be later than HIER_VERSION. */
HIER_API const char *hier_version(void);

/* ---- Errors ---- */

typedef enum hier_status {
  HIER_OK = 0,
  /* The source is wrong, or its schedule cannot be honoured. */
  HIER_ERROR_PROGRAM = 1,
  /* The call is wrong: a null pointer, a missing argument, a name that the source lacks. */
  HIER_ERROR_USAGE = 2,
  /* The arrays do not suit the kernel: their types, ranks, shapes, alignment or overlap. */
  HIER_ERROR_ARGUMENTS = 3,
  /* The arguments leave a size undetermined. Pass it with hier_int(). */
  HIER_ERROR_OPEN_SIZE = 4,
  /* A subscript fell outside its array. The outputs are unspecified; nothing else is harmed. */
  HIER_ERROR_BOUNDS = 5,
  /* The driver, NVRTC or a usable GPU is missing. The message says what to install or set. */
  HIER_ERROR_NO_GPU = 6,
  /* The driver or NVRTC reported a failure. */
  HIER_ERROR_DEVICE = 7,
  /* Host or device memory ran out. Every handle is still good. */
  HIER_ERROR_MEMORY = 8,
  /* The process was forked after it used a GPU. */
  HIER_ERROR_FORKED = 9,
  /* A progress callback asked for the work to stop. */
  HIER_ERROR_STOPPED = 10
} hier_status;

/* What went wrong in this thread's last failed call, with no final newline. It is never null, and
 * lasts until the thread's next call to the library. A message about a place in the source reads
 * `name:line:column: error: ...` and shows the line; any other is a plain sentence. */
HIER_API const char *hier_error_message(void);

/* ---- Compiling ---- */

typedef struct hier_kernel hier_kernel;

typedef enum hier_device {
  HIER_DEVICE_GPU = 0, /* a GPU, or HIER_ERROR_NO_GPU */
  HIER_DEVICE_CPU = 1, /* the reference interpreter, on host arrays; CUDA is never loaded */
  HIER_DEVICE_AUTO = 2 /* a GPU if there is one, and otherwise the interpreter */
} hier_device;

/* How contractions of f32 values multiply. */
typedef enum hier_fp32 {
  HIER_FP32_AUTO = 0,     /* emulated where that is predicted to be faster, and otherwise in f32 */
  HIER_FP32_TF32 = 1,     /* on tensor cores, with 10 bits of mantissa */
  HIER_FP32_EMULATED = 2, /* on tensor cores, split into parts that keep f32's accuracy */
  HIER_FP32_IEEE = 3      /* in f32 */
} hier_fp32;

/* Called now and then during long work, in the thread that asked for it, with a few words on what
 * is being done and the share of that which is finished. Return 0 to stop the work. */
typedef int (*hier_progress)(void *context, const char *activity, double fraction);

/* Bits of hier_options.flags. */
#define HIER_COLOUR 1u        /* messages about the source carry terminal colours */
#define HIER_NO_DISK_CACHE 2u /* neither read nor write the disk cache */

/* Start from hier_default_options(). Each list of strings ends with a null, and may be null. */
typedef struct hier_options {
  size_t struct_size;
  /* The source's name in messages; "<source>" by default. */
  const char *source_name;
  /* The source's length in bytes; 0 if it ends at its first zero byte. */
  size_t source_length;
  /* Which of the source's kernels to take, imported ones included. By default it is the only one
   * that no other calls; a source with several such can be checked and emitted whole, but not run.
   */
  const char *kernel;
  /* "NAME=VALUE": overrides a `const` or `type`, fixes a size, or gives a scalar its default. */
  const char *const *definitions;
  /* "NAME=VALUE": a size or integer scalar that hier_emit() plans for without fixing it. */
  const char *const *assumptions;
  /* Replaces the source's schedule: "C: block(i=64, j=64)", or whole `schedule` blocks. */
  const char *schedule;
  /* The schedule's name in messages; "<schedule>" by default. */
  const char *schedule_name;
  /* The architecture to plan for, such as "sm_90", or "native" for the current GPU. By default
   * runs plan for their GPU, and hier_emit() for sm_80 with code that builds for any GPU. A run
   * keeps to its GPU's limits whatever this says. */
  const char *arch;
  /* Temporaries to make outputs of, for debugging. They follow the declared outputs. */
  const char *const *temporaries;
  /* The disk cache's folder, or "off", instead of what the environment says. */
  const char *cache_dir;
  /* For runs in the interpreter, and for long compilations. A call that it stops fails with
   * HIER_ERROR_STOPPED, and leaves its outputs unspecified. */
  hier_progress progress;
  void *progress_context;
  hier_device device;
  hier_fp32 fp32;
  uint64_t flags;
  /* The folder that the source's imports are relative to. Without it, no file is read and an import
   * is an error. With it, the source can import any file that the process can read. */
  const char *import_dir;
} hier_options;

static inline hier_options hier_default_options(void) {
  hier_options options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  return options;
}

/* Checks `source` and makes a kernel of it; `options` may be null. On failure *kernel is null.
 *
 * This touches no GPU. Machine code is made by the first run that needs it, once for each class of
 * sizes, strides and alignments, and is kept in the kernel and in the disk cache. */
HIER_API hier_status hier_compile(const char *source, const hier_options *options,
                                  hier_kernel **kernel);

/* Frees a kernel, after waiting for the GPU to finish its runs. Free its prepared calls first.
 * Null is allowed.
 *
 * A graph that captured a run can still be replayed. What it needs is freed by the first
 * hier_free() after the graph is destroyed. */
HIER_API void hier_free(hier_kernel *kernel);

/* The status of this thread's last hier_free(): HIER_ERROR_BOUNDS if the kernel had a fault that no
 * wait had returned. Asking leaves hier_error_message() as it is, with the fault's place. */
HIER_API hier_status hier_free_status(void);

/* The kernel's warnings, worded like errors; "" if there are none. A call that plans for new sizes
 * adds to their end if it ignores a line of the schedule. Each text lasts as long as the kernel. */
HIER_API const char *hier_warnings(const hier_kernel *kernel);

/* ---- Looking at a kernel ----
 * The strings returned here last as long as the kernel. */

typedef enum hier_type {
  HIER_BOOL = 1, /* one byte, 0 or 1 */
  HIER_I8 = 2,
  HIER_U8 = 3,
  HIER_I16 = 4,
  HIER_U16 = 5,
  HIER_F16 = 6,
  HIER_BF16 = 7,
  HIER_I32 = 8,
  HIER_U32 = 9,
  HIER_I64 = 10,
  HIER_U64 = 11,
  HIER_F32 = 12,
  HIER_F64 = 13,
  HIER_F8E4M3 = 14, /* with no infinity: PyTorch's float8_e4m3fn */
  HIER_F8E5M2 = 15
} hier_type;

/* The language's name for a type, and an element's bytes; null and 0 for what is no type. */
HIER_API const char *hier_type_name(hier_type type);
HIER_API size_t hier_type_bytes(hier_type type);

/* The name of the kernel that was taken; null if the source has several and none was chosen. */
HIER_API const char *hier_name(const hier_kernel *kernel);

/* The name of the source's index'th kernel, counting from 0; null past the last. */
HIER_API const char *hier_source_kernel(const hier_kernel *kernel, size_t index);

/* The path of the index'th file that the source imports, directly or not; null past the last. */
HIER_API const char *hier_source_import(const hier_kernel *kernel, size_t index);

typedef enum hier_role {
  HIER_INPUT = 1,
  HIER_INOUT = 2,
  HIER_OUTPUT = 3,
  HIER_SCALAR = 4,
  HIER_SIZE = 5
} hier_role;

typedef struct hier_parameter {
  size_t struct_size;
  const char *name;
  /* As the language writes it: "f32[M, K]", "f32 = 1", or "i64 = 512" for a fixed size. */
  const char *declaration;
  hier_role role;
  hier_type type;
  int rank;
  int has_value; /* a scalar with a default, or a fixed size: it need not be passed */
  /* These two are for the kernels that hier_differentiate() makes. */
  const char *gradient_of; /* the original's parameter whose gradient this holds, or null */
  int64_t is_saved;        /* the forward kernel writes it for the backward one */
  /* The `type` name that gives an array its type, or null. A definition of it changes that. */
  const char *type_name;
} hier_parameter;

/* Parameters are counted from 0: the arrays in the signature's order, then the scalars, then the
 * sizes. There are none if no kernel was chosen. */
HIER_API size_t hier_parameter_count(const hier_kernel *kernel);
HIER_API hier_status hier_get_parameter(const hier_kernel *kernel, size_t index,
                                        hier_parameter *parameter);

/* ---- Arguments ---- */

typedef enum hier_arg_kind {
  HIER_HOST_ARRAY = 1,   /* copied to and from the GPU for you */
  HIER_DEVICE_ARRAY = 2, /* device, managed or mapped memory, used in place */
  HIER_INT = 3,          /* a size or a scalar of any type that can hold it, in `value.i` */
  HIER_UINT = 4,         /* the same, in `value.u` */
  HIER_FLOAT = 5         /* a float scalar, in `value.f`; it is rounded to the declared type */
} hier_arg_kind;

/* One named argument. Make it with a function below, then set `strides` if you need them.
 *
 * An array's type must be the declared one, and `data` must be aligned to an element. Strides may
 * be negative, and those of an input may be zero. An array that the kernel writes must share no
 * element with any other array or with itself; to work in place, declare it `inout`. */
typedef struct hier_arg {
  size_t struct_size;
  const char *name;
  hier_arg_kind kind;
  hier_type type;
  int rank;
  void *data;             /* the element whose subscripts are all 0; null is allowed if empty */
  const int64_t *shape;   /* `rank` dimensions */
  const int64_t *strides; /* `rank` steps, counted in elements; null for row-major */
  union {
    int64_t i;
    uint64_t u;
    double f;
  } value;
} hier_arg;

static inline hier_arg hier_make_arg(const char *name, hier_arg_kind kind) {
  hier_arg arg;
  memset(&arg, 0, sizeof arg);
  arg.struct_size = sizeof arg;
  arg.name = name;
  arg.kind = kind;
  return arg;
}

/* `data` is const so that inputs need no cast. Outputs are written through it. */
HIER_KEEPS_ADDRESS
static inline hier_arg hier_host_array(const char *name, const void *data, hier_type type, int rank,
                                       const int64_t *shape) {
  hier_arg arg = hier_make_arg(name, HIER_HOST_ARRAY);
  memcpy((void *)&arg.data, (const void *)&data, sizeof data);
  arg.type = type;
  arg.rank = rank;
  arg.shape = shape;
  return arg;
}

HIER_KEEPS_ADDRESS
static inline hier_arg hier_device_array(const char *name, const void *data, hier_type type,
                                         int rank, const int64_t *shape) {
  hier_arg arg = hier_host_array(name, data, type, rank, shape);
  arg.kind = HIER_DEVICE_ARRAY;
  return arg;
}

static inline hier_arg hier_int(const char *name, int64_t value) {
  hier_arg arg = hier_make_arg(name, HIER_INT);
  arg.value.i = value;
  return arg;
}

static inline hier_arg hier_uint(const char *name, uint64_t value) {
  hier_arg arg = hier_make_arg(name, HIER_UINT);
  arg.value.u = value;
  return arg;
}

static inline hier_arg hier_float(const char *name, double value) {
  hier_arg arg = hier_make_arg(name, HIER_FLOAT);
  arg.value.f = value;
  return arg;
}

/* Work out the shape of the array `name`, or the value of the size `name`, from any arguments that
 * determine it: usually the inputs, before the outputs are allocated. No data is read, so it may be
 * null. `shape` needs room for the array's rank, which HIER_MAX_RANK always is; `rank` may be
 * null. */
HIER_API hier_status hier_shape(const hier_kernel *kernel, const hier_arg *args, size_t count,
                                const char *name, int *rank, int64_t *shape);
HIER_API hier_status hier_size(const hier_kernel *kernel, const hier_arg *args, size_t count,
                               const char *name, int64_t *value);

/* ---- Running ----
 * A `stream` is a CUstream or cudaStream_t; null is the default stream.
 *
 * A run uses the context of its stream. On a default stream it uses the thread's current context,
 * which is the one that the CUDA runtime and PyTorch use. If there is none, or the device arrays
 * are on another GPU, it uses the primary context of the arrays' GPU, or of GPU 0. The thread's
 * current context is left as it was. Free a kernel before destroying a context that it ran in. */

/* Runs the kernel. Pass every array, every scalar that has no default, and any size that the
 * arrays do not determine, in any order. Outputs need no clearing.
 *
 * If any array is on the host, this waits for the results. Otherwise it only queues work on
 * `stream`, and once warm it neither allocates nor waits. It can be captured into a CUDA graph;
 * each capture has scratch memory of its own.
 *
 * A run that only queues work cannot know its own faults, so they come back later. From when the
 * GPU meets one until hier_wait() has returned it, such runs on that stream queue their work as
 * usual and return HIER_ERROR_BOUNDS. */
HIER_API hier_status hier_run(hier_kernel *kernel, const hier_arg *args, size_t count,
                              void *stream);

/* Waits for `stream`. Returns HIER_ERROR_BOUNDS, once, if a subscript fell outside its array in a
 * hier_run() on that stream, in the replay of a captured one, or in a call that has been freed. */
HIER_API hier_status hier_wait(hier_kernel *kernel, void *stream);

/* Like hier_wait(), for every run of the kernel: on any stream or GPU, and of any prepared call. */
HIER_API hier_status hier_finish(hier_kernel *kernel);

/* A prepared call has done everything but launch: it has checked its arguments, compiled its code,
 * chosen its context and allocated its scratch memory. It keeps the arrays' addresses, so each run
 * sees their contents at that time. On failure *call is null. */
typedef struct hier_call hier_call;
HIER_API hier_status hier_prepare(hier_kernel *kernel, const hier_arg *args, size_t count,
                                  hier_call **call);

/* Like hier_run() and hier_wait(), at the cost of the bare launches. Before moving a call to
 * another stream, wait for it or order the two streams. A stream with too small a part of the GPU
 * for the call's clusters makes it prepare again. */
HIER_API hier_status hier_call_run(hier_call *call, void *stream);
HIER_API hier_status hier_call_wait(hier_call *call, void *stream);

/* Gives a call new values for any few of its arguments, and leaves it as if it had been prepared
 * with them. Defaults and sizes are worked out again. Runs that are queued or captured already keep
 * the old values. An array stays on the host, or on the call's GPU. On failure nothing changes.
 *
 * It costs a small part of a launch, and neither allocates nor waits, unless the new values are of
 * a class that must be compiled or need more scratch memory than the call has had. */
HIER_API hier_status hier_call_update(hier_call *call, const hier_arg *args, size_t count);

/* Frees a call, after waiting for the GPU to finish its runs. A fault that no wait has returned
 * passes to the kernel. A graph that captured the call can still be replayed. Null is allowed. */
HIER_API void hier_call_free(hier_call *call);

/* What a kernel has cost so far. */
typedef struct hier_statistics {
  size_t struct_size;
  uint64_t plans;            /* classes of calls that were planned, not found in the disk cache */
  uint64_t compilations;     /* times that NVRTC was needed, for one GPU kernel or several */
  uint64_t cache_hits;       /* times that the disk cache had them all instead */
  uint64_t kernels_compiled; /* the GPU kernels that NVRTC built */
} hier_statistics;
HIER_API hier_status hier_get_statistics(hier_kernel *kernel, hier_statistics *statistics);

/* ---- Gradients ---- */

/* Start from hier_default_gradient_options(). Each list of names ends with a null. */
typedef struct hier_gradient_options {
  size_t struct_size;
  /* The inputs, inout arrays and scalars to give the gradients of. By default, every float input
   * and inout array. */
  const char *const *inputs;
  /* The outputs and inout arrays whose gradients will be given. By default, every float one. */
  const char *const *outputs;
  /* Any few of a typical call's arguments, as for hier_emit(). They only decide what is worth
   * saving, and both kernels serve any sizes. While a size is open, only small arrays are saved. */
  const hier_arg *args;
  size_t count;
  /* As hier_options.schedule. Without one, the planner decides; but a forward kernel that saves
   * nothing keeps the original's schedule. */
  const char *forward_schedule;
  const char *backward_schedule;
} hier_gradient_options;

static inline hier_gradient_options hier_default_gradient_options(void) {
  hier_gradient_options options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  return options;
}

/* Makes the two kernels that a framework's automatic differentiation needs. Both have the
 * original's options, scalars and sizes. hier_get_parameter() lists their arrays, in this order:
 *
 *     forward    the original's
 *                outputs with `is_saved`, such as a softmax's row totals
 *     backward   inputs with `gradient_of`: the gradient of each chosen output
 *                inputs named like arrays of `forward`: those that it needs, as that left them
 *                outputs with `gradient_of`: the gradient of each chosen input
 *
 * A gradient has the type and shape of what it is the gradient of, and rank 0 for a scalar. Pass
 * `backward` any size that only an array which it lacks would determine.
 *
 * `options` may be null, and so may a place for a kernel that is not wanted. Free each kernel with
 * hier_free(), in any order. A program that has no derivative gives HIER_ERROR_PROGRAM. On failure
 * both kernels are null. */
HIER_API hier_status hier_differentiate(hier_kernel *kernel, const hier_gradient_options *options,
                                        hier_kernel **forward, hier_kernel **backward);

/* ---- Emitting and explaining ---- */

typedef enum hier_format {
  HIER_EMIT_CUDA = 1,     /* CUDA C for nvcc, with a launcher for each kernel */
  HIER_EMIT_HEADER = 2,   /* the C declarations of those launchers */
  HIER_EMIT_PTX = 3,      /* needs NVRTC */
  HIER_EMIT_CUBIN = 4,    /* needs NVRTC; binary */
  HIER_EMIT_SCHEDULE = 5, /* the complete schedule chosen, in the language's syntax */
  HIER_EMIT_IR = 6,       /* the intermediate forms; their layout may change */
  HIER_EXPLAIN_TEXT = 7,  /* the mapping to the GPU and its costs */
  HIER_EXPLAIN_JSON = 8,
  HIER_EXPLAIN_HTML = 9,
  HIER_EMIT_HD = 10,    /* the source, with its calls and gradients expanded */
  HIER_EMIT_KERNEL = 11 /* the planned kernels alone, with what they assume and their launches */
} hier_format;

/* Writes out the chosen kernel, or all of the source's if none was chosen. It needs no GPU.
 *
 * It plans for contiguous arrays. Sizes and scalars come from `args`, which may be any few of a
 * call's or none, then from the assumptions; sizes still open are taken to be large.
 *
 * The result ends with a zero byte that `length` does not count; `length` may be null. Free it
 * with hier_text_free(). On failure *text is null. */
HIER_API hier_status hier_emit(hier_kernel *kernel, hier_format format, const hier_arg *args,
                               size_t count, char **text, size_t *length);
HIER_API void hier_text_free(char *text);

/* ---- Checking, timing and tuning ----
 * Each of these takes a whole call's arguments, in host or device memory, and works on copies: it
 * writes to none of them. It runs on the default stream, and returns when it has finished.
 *
 * A wrong result is a finding, not a failure: the status is HIER_OK, and the report says so. On
 * failure *report is null. */

typedef enum hier_report_format {
  HIER_REPORT_TEXT = 0,
  HIER_REPORT_JSON = 1,
  HIER_REPORT_HTML = 2 /* for hier_bench(): the fastest schedule explained, with a chart of all */
} hier_report_format;

/* Start from hier_default_trial_options(). */
typedef struct hier_trial_options {
  size_t struct_size;
  hier_report_format format;
  /* How long hier_tune() may take; 10 by default. */
  double seconds;
  /* If it stops the work, hier_tune() reports the best so far, and the others fail with
   * HIER_ERROR_STOPPED. */
  hier_progress progress;
  void *progress_context;
  /* For hier_check(): host arrays named like outputs or inout arrays. If there are any `expected`,
   * only those are compared, and with these values instead of the interpreter's; the kernel then
   * runs on whichever device it was compiled for. `results` receive what the kernel computed. */
  const hier_arg *expected;
  size_t expected_count;
  const hier_arg *results;
  size_t result_count;
} hier_trial_options;

static inline hier_trial_options hier_default_trial_options(void) {
  hier_trial_options options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  return options;
}

typedef struct hier_report hier_report;

/* Runs the kernel on a GPU and in the interpreter, and compares every element, or a sample if the
 * call is large. Each element's tolerance is what the language lets rounding change. Gradients are
 * also compared with finite differences. `options` may be null, here and below. */
HIER_API hier_status hier_check(hier_kernel *kernel, const hier_arg *args, size_t count,
                                const hier_trial_options *options, hier_report **report);

/* Times the kernel and checks its result. If its schedule lists alternatives, this compiles every
 * combination, on all the host's cores, and ranks them. */
HIER_API hier_status hier_bench(hier_kernel *kernel, const hier_arg *args, size_t count,
                                const hier_trial_options *options, hier_report **report);

/* Searches for the fastest schedule, starting from the automatic one and the kernel's own, and
 * checks the winner. The kernel is unchanged: compile again with hier_report_schedule(). */
HIER_API hier_status hier_tune(hier_kernel *kernel, const hier_arg *args, size_t count,
                               const hier_trial_options *options, hier_report **report);

/* 0 if any result was wrong, or if the report is inconclusive. */
HIER_API int hier_report_passed(const hier_report *report);
/* 1 if hier_check() found nothing wrong but could compare too little, as when the results are NaN
 * or chaotic. The text says what to change. The reports of timings and searches never are. */
HIER_API int hier_report_inconclusive(const hier_report *report);
/* The findings, in the format asked for. This string and the next last as long as the report. */
HIER_API const char *hier_report_text(const hier_report *report);
/* The fastest schedule, complete, and the seconds that one run takes; "" and 0 for a check. */
HIER_API const char *hier_report_schedule(const hier_report *report);
HIER_API double hier_report_seconds(const hier_report *report);
/* Null is allowed. */
HIER_API void hier_report_free(hier_report *report);

/* ---- GPUs and their memory ----
 * These serve programs that use no other CUDA library. */

/* HIER_OK if kernels can run on a GPU: there is a driver, a device and an NVRTC. */
HIER_API hier_status hier_gpu_ready(void);

/* Without a driver or a device this fails, and *count is 0. */
HIER_API hier_status hier_gpu_count(int *count);

typedef struct hier_gpu_info {
  size_t struct_size;
  char name[256];
  int arch; /* 90 for sm_90 */
  int multiprocessors;
  int threads_per_multiprocessor, blocks_per_multiprocessor, registers_per_multiprocessor;
  int threads_per_block;
  int shared_bytes_per_multiprocessor, shared_bytes_per_block;
  int64_t memory_bytes, l2_bytes;
  double bytes_per_second;                      /* peak */
  double f32_flops, f64_flops, tensor_16_flops; /* peak, per second */
} hier_gpu_info;
HIER_API hier_status hier_get_gpu_info(int gpu, hier_gpu_info *info);

/* Each loads its library. A version is 1000 * major + 10 * minor, and the driver's is that of the
 * newest CUDA it supports. A path lasts as long as the process. Either pointer may be null. */
HIER_API hier_status hier_driver_version(int *version, const char **path);
HIER_API hier_status hier_nvrtc_version(int *version, const char **path);

/* Makes a GPU's primary context current in this thread, as cudaSetDevice() does. */
HIER_API hier_status hier_select_gpu(int gpu);

/* Allocates in the current context, or on GPU 0 if there is none. 0 bytes give null. */
HIER_API hier_status hier_device_alloc(size_t bytes, void **pointer);
HIER_API void hier_device_free(void *pointer);

/* Each copies after the work already queued on `stream`, and waits until the copy is done. */
HIER_API hier_status hier_copy_to_device(void *device, const void *host, size_t bytes,
                                         void *stream);
HIER_API hier_status hier_copy_to_host(void *host, const void *device, size_t bytes, void *stream);

#ifdef __cplusplus
}
#endif

#endif
