/* Prints a language model's greedy tokens, on the CPU:
 *
 *   cc generate.c $(pkg-config --cflags --libs tilewright) -o generate
 *   ./generate model.db model.safetensors COUNT TOKEN...
 *
 * The database has the entry points `prefill` and `decode`, or one model that does both. Each takes new tokens as
 * i64[1, s], keeps its cache and position in `inout` tensors, and gives f32 logits, of which the last row counts.
 * One model without sizes takes the prompt a token at a time.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/tilewright.h>

static const DLDevice cpu = {kDLCPU, 0};

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(tw_status status) {
  if (status != TW_OK) fail(tw_last_error());
}

static void* zeros(size_t count, size_t size) {
  void* memory = calloc(count, size);
  if (!memory) fail("out of memory");
  return memory;
}

/* `shape` has room for two extents. */
static DLTensor as_tensor(int64_t* tokens, int64_t count, int64_t* shape) {
  shape[0] = 1;
  shape[1] = count;
  return (DLTensor){.data = tokens, .device = cpu, .ndim = 2, .dtype = {kDLInt, 64, 1}, .shape = shape};
}

/* Each `inout` tensor starts as zeros, unless a file that is added later has it. */
static void add_state(tw_weights* weights, const tw_operator* model, int64_t* tokens, int64_t count) {
  const tw_signature* signature = tw_operator_signature(model);
  DLTensor* arguments = zeros(signature->parameter_count, sizeof(DLTensor));
  tw_shape* shapes = zeros(signature->parameter_count, sizeof(tw_shape));
  int64_t shape[2];
  arguments[0] = as_tensor(tokens, count, shape);
  check(tw_infer(model, arguments, signature->parameter_count, NULL, shapes, NULL));
  for (size_t i = 0; i < signature->parameter_count; ++i) {
    const tw_parameter* parameter = &signature->parameters[i];
    if (parameter->role == TW_INOUT) check(tw_weights_add_zeros(weights, parameter->name, &shapes[i]));
  }
  free(shapes);
  free(arguments);
}

/* All that is left of a bound model's parameters are its tokens and its logits. */
static int64_t next_token(tw_operator* bound, int64_t* tokens, int64_t count) {
  int64_t shape[2];
  DLTensor arguments[2] = {as_tensor(tokens, count, shape)};
  tw_shape shapes[2];
  check(tw_infer(bound, arguments, 2, NULL, shapes, NULL));
  tw_shape* result = &shapes[1];
  if (result->rank == 0) fail("the model must give logits");
  int64_t elements = 1;
  for (int axis = 0; axis < result->rank; ++axis) elements *= result->extents[axis];
  float* logits = zeros(elements, sizeof(float));
  arguments[1] = (DLTensor){logits, cpu, result->rank, {kDLFloat, 32, 1}, result->extents, NULL, 0};
  check(tw_launch(bound, arguments, 2, NULL, NULL));

  const int64_t vocabulary = result->extents[result->rank - 1];
  const float* last = logits + elements - vocabulary;
  int64_t best = 0;
  for (int64_t token = 1; token < vocabulary; ++token) {
    if (last[token] > last[best]) best = token;
  }
  free(logits);
  return best;
}

int main(int argc, char** argv) {
  if (argc < 5) fail("usage: generate DATABASE WEIGHTS COUNT TOKEN...");
  const int64_t wanted = strtoll(argv[3], NULL, 10);
  int64_t count = argc - 4;
  int64_t* tokens = zeros(count, sizeof(int64_t));
  for (int i = 0; i < count; ++i) tokens[i] = strtoll(argv[4 + i], NULL, 10);

  tw_database* database;
  const char* const* names;
  size_t name_count;
  tw_operator *opened[2], *bound[2];
  check(tw_database_open(argv[1], &database));
  check(tw_database_operators(database, &names, &name_count));
  check(tw_operator_open(database, name_count == 1 ? names[0] : "prefill", NULL, &opened[0]));
  check(tw_operator_open(database, name_count == 1 ? names[0] : "decode", NULL, &opened[1]));
  const int is_stepwise = name_count == 1 && tw_operator_signature(opened[0])->size_count == 0;

  tw_weights* weights;
  check(tw_weights_create(cpu, &weights));
  add_state(weights, opened[0], tokens, is_stepwise ? 1 : count);
  check(tw_weights_add_file(weights, argv[2]));
  for (int i = 0; i < 2; ++i) check(tw_operator_bind(opened[i], weights, &bound[i]));

  int64_t* next = tokens;
  for (; is_stepwise && count > 1; --count) next_token(bound[0], next++, 1);
  for (int64_t step = 0; step < wanted; ++step, count = 1) {
    *next = next_token(bound[step > 0], next, count);
    printf(step > 0 ? " %lld" : "%lld", (long long)*next);
  }
  printf("\n");

  for (int i = 0; i < 2; ++i) {
    tw_operator_close(bound[i]);
    tw_operator_close(opened[i]);
  }
  tw_weights_close(weights);
  tw_database_close(database);
  free(tokens);
  return 0;
}
