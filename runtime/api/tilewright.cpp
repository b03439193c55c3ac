// The C interface: checks pointers, and turns exceptions into statuses.
#include "runtime/include/tilewright/tilewright.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "runtime/dispatch/operator.h"
#include "runtime/error.h"
#include "runtime/plan/describe.h"
#include "runtime/plan/validate.h"
#include "runtime/weights/weights.h"

using namespace tilewright;
using runtime::fail;
using runtime::Status;

static_assert(static_cast<int>(Status::InvalidArgument) == TW_INVALID_ARGUMENT &&
              static_cast<int>(Status::Internal) == TW_INTERNAL && static_cast<int>(plan::Role::Scalar) == TW_SCALAR &&
              static_cast<int>(runtime::Fallback::UntunedSizes) == TW_UNTUNED_SIZES && plan::kMaxRank == TW_MAX_RANK);

namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& string : strings) pointers.push_back(string.c_str());
  return pointers;
}

}  // namespace

struct tw_database {
  std::shared_ptr<const runtime::Database> database;
  std::mutex mutex;
  std::optional<std::vector<std::string>> names;
  std::vector<const char*> name_pointers;
};

struct tw_weights {
  std::shared_ptr<runtime::Weights> weights;
};

struct tw_operator {
  tw_operator(const tw_database& database, const char* name, const char* types, runtime::DispatchPolicy policy)
      : op(database.database, name, types, std::move(policy)) {
    describe();
  }
  tw_operator(const tw_operator& unbound, const tw_weights& weights) : op(unbound.op, weights.weights) { describe(); }

  void describe() {
    const plan::Signature& latest = op.overloads().front().signature;
    shapes.reserve(latest.parameters.size());
    for (const plan::Parameter& parameter : latest.parameters) {
      shapes.push_back(describe_shape(parameter, latest));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
      parameters.push_back({parameter.name.c_str(), name_of(parameter.type).data(), shapes.back().c_str(),
                            static_cast<tw_role>(parameter.role), static_cast<int>(parameter.shape.size()),
                            parameter.optional});
    }
    sizes = c_strings(latest.sizes);
    signature = {latest.name.c_str(), parameters.data(), parameters.size(), sizes.data(), sizes.size()};
  }

  runtime::Operator op;
  std::vector<std::string> shapes;
  std::vector<tw_parameter> parameters;
  std::vector<const char*> sizes;
  tw_signature signature;
};

namespace {

// A plain array, so that recording a failure cannot fail.
thread_local char last_error[4096];

tw_status record(Status status, const char* message) {
  std::strncpy(last_error, message, sizeof(last_error) - 1);
  return static_cast<tw_status>(status);
}

[[gnu::cold]] tw_status record_current_exception() noexcept {
  try {
    throw;
  } catch (const runtime::Error& error) {
    return record(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return record(Status::OutOfMemory, "out of host memory");
  } catch (const std::exception& error) {
    return record(Status::Internal, error.what());
  }
}

tw_status guarded(const auto& body) noexcept {
  try {
    body();
    return TW_OK;
  } catch (const std::exception&) {
    return record_current_exception();
  }
}

template <typename T>
T* required(T* pointer, const char* name) {
  if (!pointer) fail(Status::InvalidArgument, "the argument `", name, "` is NULL");
  return pointer;
}

// A larger structure is from a newer header, and is welcome as long as it asks for nothing new.
template <typename Options>
Options read_options(const Options* given, uint64_t known_flags) {
  if (!given) return {};
  if (given->struct_size < sizeof(Options)) {
    fail(Status::InvalidArgument, "set the options' struct_size to their sizeof, not ", given->struct_size);
  }
  const auto* bytes = reinterpret_cast<const char*>(given);
  const bool uses_newer_fields = std::any_of(bytes + sizeof(Options), bytes + given->struct_size, std::identity());
  if (uses_newer_fields || (given->flags & ~known_flags) != 0) {
    fail(Status::InvalidArgument, "the options hold a flag or field that Tilewright ", tw_version(), " does not know");
  }
  return *given;
}

// A caller that was built with an older header has room for the first fields alone, which take `least_size`.
template <typename Result>
void write_result(Result* to, const char* name, size_t least_size, Result result) {
  result.struct_size = required(to, name)->struct_size;
  if (result.struct_size < least_size) {
    fail(Status::InvalidArgument, "set the struct_size of `", name, "` to its sizeof, not ", result.struct_size);
  }
  std::memcpy(to, &result, std::min(result.struct_size, sizeof(Result)));
}

runtime::Request request_of(const DLTensor* arguments, size_t count, void* stream, const tw_call_options* given) {
  const tw_call_options options = read_options(given, TW_NO_OVERLAP | TW_PREFETCH_CONST);
  if (options.size_count > 0) required(options.sizes, "options->sizes");
  return {.arguments = {required(arguments, "arguments"), count},
          .sizes = {options.sizes, options.size_count},
          .stream = stream,
          .workspace = options.workspace,
          .workspace_bytes = options.workspace_bytes,
          .overlap = (options.flags & TW_NO_OVERLAP) == 0,
          .prefetch_const = (options.flags & TW_PREFETCH_CONST) != 0};
}

}  // namespace

const char* tw_version() { return TILEWRIGHT_VERSION; }

const char* tw_last_error() { return last_error; }

tw_status tw_database_open(const char* path, tw_database** database) {
  return guarded([&] {
    *required(database, "database") = nullptr;
    *database = new tw_database{std::make_shared<runtime::Database>(required(path, "path"))};
  });
}

tw_status tw_database_open_memory(const void* bytes, size_t size, tw_database** database) {
  return guarded([&] {
    *required(database, "database") = nullptr;
    *database = new tw_database{std::make_shared<runtime::Database>(required(bytes, "bytes"), size)};
  });
}

void tw_database_close(tw_database* database) { delete database; }

tw_status tw_database_operators(tw_database* database, const char* const** names, size_t* count) {
  return guarded([&] {
    const std::scoped_lock lock(required(database, "database")->mutex);
    if (!database->names) database->names = database->database->operator_names();
    if (database->name_pointers.empty()) database->name_pointers = c_strings(*database->names);
    *required(names, "names") = database->name_pointers.data();
    *required(count, "count") = database->name_pointers.size();
  });
}

tw_status tw_operator_open(tw_database* database, const char* name, const tw_operator_options* options,
                           tw_operator** op) {
  return guarded([&] {
    *required(op, "op") = nullptr;
    const tw_operator_options chosen = read_options(options, TW_ALLOW_UNTUNED_SIZES | TW_ALLOW_SIBLING_DEVICE);
    *op = new tw_operator(*required(database, "database"), required(name, "name"), chosen.types ? chosen.types : "",
                          {.allow_untuned_sizes = (chosen.flags & TW_ALLOW_UNTUNED_SIZES) != 0,
                           .allow_sibling_device = (chosen.flags & TW_ALLOW_SIBLING_DEVICE) != 0,
                           .target = chosen.target ? chosen.target : ""});
  });
}

void tw_operator_close(tw_operator* op) { delete op; }

const tw_signature* tw_operator_signature(const tw_operator* op) { return op ? &op->signature : nullptr; }

tw_status tw_weights_create(DLDevice device, tw_weights** weights) {
  return guarded([&] {
    *required(weights, "weights") = nullptr;
    *weights = new tw_weights{std::make_shared<runtime::Weights>(device)};
  });
}

void tw_weights_close(tw_weights* weights) { delete weights; }

tw_status tw_weights_add_file(tw_weights* weights, const char* path) {
  return guarded([&] { required(weights, "weights")->weights->add_file(required(path, "path")); });
}

tw_status tw_weights_add(tw_weights* weights, const char* name, const DLTensor* tensor) {
  return guarded(
      [&] { required(weights, "weights")->weights->add(required(name, "name"), *required(tensor, "tensor")); });
}

tw_status tw_weights_add_zeros(tw_weights* weights, const char* name, const tw_shape* shape) {
  return guarded(
      [&] { required(weights, "weights")->weights->add_zeros(required(name, "name"), *required(shape, "shape")); });
}

tw_status tw_operator_bind(const tw_operator* op, tw_weights* weights, tw_operator** bound) {
  return guarded([&] {
    *required(bound, "bound") = nullptr;
    *bound = new tw_operator(*required(op, "op"), *required(weights, "weights"));
  });
}

tw_status tw_launch(tw_operator* op, const DLTensor* arguments, size_t count, void* stream,
                    const tw_call_options* options) {
  return guarded([&] { required(op, "op")->op.launch(request_of(arguments, count, stream, options)); });
}

tw_status tw_prepare(tw_operator* op, const DLTensor* arguments, size_t count, void* stream,
                     const tw_call_options* options) {
  return guarded([&] { required(op, "op")->op.prepare(request_of(arguments, count, stream, options)); });
}

tw_status tw_prepare_all(tw_operator* op, DLDevice device) {
  return guarded([&] { required(op, "op")->op.prepare_all(device); });
}

tw_status tw_select(tw_operator* op, const DLTensor* arguments, size_t count, const tw_call_options* options,
                    tw_choice* choice) {
  return guarded([&] {
    const runtime::Choice chosen = required(op, "op")->op.select(request_of(arguments, count, nullptr, options));
    write_result(choice, "choice", offsetof(tw_choice, fallback),
                 {0, static_cast<size_t>(chosen.workspace_bytes), chosen.launches, chosen.config, chosen.interval,
                  static_cast<tw_fallback>(chosen.fallback), chosen.unmet});
  });
}

tw_status tw_operator_fallbacks(const tw_operator* op, tw_fallbacks* fallbacks) {
  return guarded([&] {
    const runtime::Fallbacks counted = required(op, "op")->op.fallbacks();
    write_result(fallbacks, "fallbacks", sizeof(tw_fallbacks),
                 {0, counted.any_layout_calls, counted.untuned_size_calls, counted.unmet});
  });
}

tw_status tw_infer(const tw_operator* op, const DLTensor* arguments, size_t count, const tw_call_options* options,
                   tw_shape* shapes, int64_t* sizes) {
  return guarded([&] {
    int64_t unwanted[plan::kMaxSizes];
    required(op, "op");
    op->op.infer(request_of(arguments, count, nullptr, options), {required(shapes, "shapes"), count},
                 {sizes ? sizes : unwanted, op->sizes.size()});
  });
}
