/* Tilewright's runtime: opens a tuned database, and launches its winners on DLPack tensors.
 *
 * Every function may be called from any thread, and a handle may be shared between threads until it is closed.
 * A database holds executable code: open only those that you would trust as a shared library.
 */
#ifndef TILEWRIGHT_TILEWRIGHT_H
#define TILEWRIGHT_TILEWRIGHT_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define TW_API __attribute__((visibility("default")))

#define TW_MAX_RANK 8
/* The type code kDLBool, which DLPack has had since 0.8. */
#define TW_DL_BOOL 6
/* The codes kDLFloat8_e4m3fn, kDLFloat8_e5m2 and kDLFloat4_e2m1fn of DLPack 1.1. */
#define TW_DL_F8E4M3 10
#define TW_DL_F8E5M2 12
#define TW_DL_F4E2M1 17

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_status {
  TW_OK = 0,
  TW_INVALID_ARGUMENT = 1, /* A wrong type, shape, device or pointer; overlapping tensors. */
  TW_NOT_FOUND = 2,        /* No such file, operator or weight. */
  TW_NOT_TUNED = 3,        /* No stored winner for these sizes, this layout or this device. */
  TW_DAMAGED = 4,          /* The file is damaged, or is not of the right format. */
  TW_NEWER_FORMAT = 5,
  TW_NO_DEVICE = 6, /* No driver, or no such GPU. */
  TW_DEVICE_FAILED = 7,
  TW_OUT_OF_MEMORY = 8,
  TW_IO_FAILED = 9,
  TW_INTERNAL = 10
} tw_status;

TW_API const char* tw_version(void);

/* The message of this thread's latest failure. It lasts until the next one. */
TW_API const char* tw_last_error(void);

/* ---- Databases ---- */

typedef struct tw_database tw_database;

/* Opens the file read-only. */
TW_API tw_status tw_database_open(const char* path, tw_database** database);
/* The bytes must stay until the database and its operators are closed. */
TW_API tw_status tw_database_open_memory(const void* bytes, size_t size, tw_database** database);
/* Operators that are open stay usable. Takes NULL too. */
TW_API void tw_database_close(tw_database* database);

/* The operators that had winners when this was first called, sorted, without the pieces of models.
 * The names last as long as the database. */
TW_API tw_status tw_database_operators(tw_database* database, const char* const** names, size_t* count);

/* ---- Operators ---- */

/* All the stored winners of one name: for each type, size and device. A stored model is an operator too. */
typedef struct tw_operator tw_operator;

enum {
  /* Outside the tuned range, use a stored general kernel, which is correct but was not timed there. */
  TW_ALLOW_UNTUNED_SIZES = 1,
  /* Where this model of device has no winner, use that of another model whose code it can run. */
  TW_ALLOW_SIBLING_DEVICE = 2
};

/* Later versions may add fields to a structure that begins with `struct_size`. Set that to its sizeof, and leave the
 * other fields zero unless you need them. */
typedef struct tw_operator_options {
  size_t struct_size;
  uint64_t flags;
  const char* types;  /* Only these type parameters: "T=bf16". Otherwise the tensors' types choose. */
  const char* target; /* Only code for this target: "sm_80". */
} tw_operator_options;

/* Reads the signature and the dispatch table, and loads no code. `options` may be NULL. */
TW_API tw_status tw_operator_open(tw_database* database, const char* name, const tw_operator_options* options,
                                  tw_operator** op);
/* Unloads the code. Close an operator after the graphs that captured it, and before a context that it ran in. */
TW_API void tw_operator_close(tw_operator* op);

typedef enum tw_role { TW_INPUT = 0, TW_CONST = 1, TW_INOUT = 2, TW_OUTPUT = 3, TW_SCALAR = 4 } tw_role;

typedef struct tw_parameter {
  const char* name;
  const char* type;  /* "f16". Where several types are stored, the most recently tuned. */
  const char* shape; /* "m, k / 128" */
  tw_role role;
  int rank;
  int optional; /* It is never read, so it may be left out. */
} tw_parameter;

typedef struct tw_signature {
  const char* name;
  const tw_parameter* parameters; /* Inputs in the order of declaration, then outputs. */
  size_t parameter_count;
  const char* const* sizes;
  size_t size_count;
} tw_signature;

/* It lasts as long as the operator. NULL for a NULL operator. */
TW_API const tw_signature* tw_operator_signature(const tw_operator* op);

/* ---- Calls ----
 *
 * `arguments` has a DLTensor for each parameter. Tensors share one device, and may have any strides. A scalar is a
 * rank-0 tensor on the CPU, of any integer type, float or double. A 4-bit tensor is passed as bytes. An argument that
 * is left out is all zero. `options` may be NULL. `stream` is a CUstream or a cudaStream_t, and is ignored on the CPU.
 * Calls run in this thread's CUDA context if that is on the tensors' GPU, and otherwise in the GPU's primary context.
 */

enum {
  /* Start no kernel before its predecessor on the stream has ended. */
  TW_NO_OVERLAP = 1,
  /* A promise that no work pending on the stream writes this call's `const` tensors: they may be fetched early. */
  TW_PREFETCH_CONST = 2
};

typedef struct tw_size {
  const char* name;
  int64_t value;
} tw_size;

typedef struct tw_call_options {
  size_t struct_size;
  uint64_t flags;
  /* On the tensors' device, aligned to 256 bytes. Without it, the runtime keeps one for each stream. */
  void* workspace;
  size_t workspace_bytes;
  const tw_size* sizes; /* Those that the arguments' shapes leave open. */
  size_t size_count;
} tw_call_options;

/* On a GPU, queues the work and returns. It may be captured in a graph, even the first time. */
TW_API tw_status tw_launch(tw_operator* op, const DLTensor* arguments, size_t count, void* stream,
                           const tw_call_options* options);

/* Does all of tw_launch but the launch. After it, calls with the same shapes, layout and stream read no database,
 * load no code, allocate nothing and wait for nothing. */
TW_API tw_status tw_prepare(tw_operator* op, const DLTensor* arguments, size_t count, void* stream,
                            const tw_call_options* options);

/* Loads the code of every winner for a device, for all types, sizes and layouts. It reserves no workspace. */
TW_API tw_status tw_prepare_all(tw_operator* op, DLDevice device);

/* Why a call runs a kernel that was not tuned for it, and may be many times slower. */
typedef enum tw_fallback {
  TW_NO_FALLBACK = 0,
  TW_ANY_LAYOUT = 1,   /* No faster variant takes these strides, addresses or sizes. */
  TW_UNTUNED_SIZES = 2 /* A general kernel, which TW_ALLOW_UNTUNED_SIZES admits. */
} tw_fallback;

typedef struct tw_choice {
  size_t struct_size;
  size_t workspace_bytes;
  size_t launches;      /* 0 where the outputs are empty. */
  const char* config;   /* The variant's knobs. The strings last as long as the operator. */
  const char* interval; /* The sizes that it serves. */
  tw_fallback fallback;
  const char* unmet; /* With TW_ANY_LAYOUT, what a faster variant needs: "x is contiguous". Otherwise "". */
} tw_choice;

/* Tells what tw_launch would run, and loads its code. */
TW_API tw_status tw_select(tw_operator* op, const DLTensor* arguments, size_t count, const tw_call_options* options,
                           tw_choice* choice);

typedef struct tw_fallbacks {
  size_t struct_size;
  uint64_t any_layout_calls;
  uint64_t untuned_size_calls;
  const char* unmet; /* As in tw_choice, of the latest call that fell to the any-layout kernel. */
} tw_fallbacks;

/* Counts the operator's launches so far that fell back. It takes no lock, so it may follow every call. */
TW_API tw_status tw_operator_fallbacks(const tw_operator* op, tw_fallbacks* fallbacks);

typedef struct tw_shape {
  DLDataType dtype;
  int rank;
  int64_t extents[TW_MAX_RANK];
} tw_shape;

/* Gives each parameter's type and shape, and each size's value unless `sizes` is NULL, so that the caller can allocate
 * the outputs. Here they may be left out, and only types and shapes are read. */
TW_API tw_status tw_infer(const tw_operator* op, const DLTensor* arguments, size_t count,
                          const tw_call_options* options, tw_shape* shapes, int64_t* sizes);

/* ---- Weights ---- */

/* Named tensors on one device. Operators that are bound to one set share its memory, and what is prepared from it.
 * A name that is added again stands for the later tensor, in later bindings. */
typedef struct tw_weights tw_weights;

TW_API tw_status tw_weights_create(DLDevice device, tw_weights** weights);
/* Operators that are bound stay usable. Takes NULL too. */
TW_API void tw_weights_close(tw_weights* weights);

/* Adds the tensors of a safetensors file, of the shards that a JSON index lists, or of a folder with
 * `model.safetensors` or its index. Each is copied to the device when it is first bound. The files are never written.
 */
TW_API tw_status tw_weights_add_file(tw_weights* weights, const char* path);
/* The memory stays yours, and must last as long as the operators that are bound to it. */
TW_API tw_status tw_weights_add(tw_weights* weights, const char* name, const DLTensor* tensor);
/* Allocates a tensor of zeros, such as a cache. */
TW_API tw_status tw_weights_add_zeros(tw_weights* weights, const char* name, const tw_shape* shape);

/* Makes a second operator, whose signature and calls lack the parameters that are bound: every `const` one, and any
 * other input that the set has a name for. Work on `const` tensors alone is done now, and they must not change
 * afterwards. This waits for the device, so it cannot be captured. Close each of the two operators, in either order. */
TW_API tw_status tw_operator_bind(const tw_operator* op, tw_weights* weights, tw_operator** bound);

#ifdef __cplusplus
}
#endif

#endif
