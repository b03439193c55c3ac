#include <algorithm>
#include <numeric>

#include "tests/emulator/arithmetic.h"
#include "tests/emulator/translator.h"

namespace tilewright::emulator {
namespace {

bool are_the_same(const Values& values) {
  return std::ranges::all_of(values, [&](const Value& value) { return value.slot == values[0].slot; });
}

std::optional<std::pair<lowering::Instruction, std::string>> as_ptx(const Halide::Expr& e) {
  return e.as<hi::Call>() ? lowering::as_ptx(e.as<hi::Call>()) : std::nullopt;
}

}  // namespace

Program Translator::translate(const lowering::LoweredKernel& kernel) {
  Program& program = builder_.program();
  const auto given = [&](const std::string& name, Type type) {
    const Value value{builder_.variable(type).slot, type};
    variables_.push(name, {value});
    return value;
  };
  for (const lowering::Symbol& symbol : kernel.arguments) {
    const Value argument = program.arguments.emplace_back(given(symbol.name, type_of(symbol.type)));
    const int alignment = kernel.aligned.contains(symbol.tensor) ? lowering::kVectorBytes : 1;
    if (symbol.type.is_handle()) buffers_.push(symbol.name, {{}, StateSpace::Global, argument, alignment});
  }
  program.thread = given(lowering::kThreadNumber, kI32);
  program.block = given(lowering::kBlockNumber, kI32);
  program.shared_base = given(lowering::kSharedBase, kI32);
  for (const auto& [name, offset] : kernel.shared.offsets) {
    buffers_.push(
        name, {{}, StateSpace::Shared, binary(builder_, Op::Add, program.shared_base, offset), lowering::kVectorBytes});
  }
  statement(kernel.body);
  return std::move(program);
}

void Translator::statement(const hi::Stmt& s) {
  const auto body_of = [&](const hi::Stmt& body) {
    return body.defined() ? [this, body] { statement(body); } : Builder::Body();
  };
  builder_.scoped([&] {
    if (const auto* let = s.as<hi::LetStmt>()) {
      const hi::ScopedBinding binding(variables_, let->name, lasting_value(let->value));
      statement(let->body);
    } else if (const auto* block = s.as<hi::Block>()) {
      statement(block->first);
      statement(block->rest);
    } else if (const auto* choice = s.as<hi::IfThenElse>()) {
      builder_.when(value(choice->condition)[0], body_of(choice->then_case), body_of(choice->else_case));
    } else if (const auto* repetition = s.as<hi::For>()) {
      loop(repetition);
    } else if (const auto* allocation = s.as<hi::Allocate>()) {
      allocate(allocation);
    } else if (const auto* write = s.as<hi::Store>()) {
      builder_.quoting("a store to " + write->name, [&] { store(write); });
    } else if (const auto* marker = s.as<hi::ProducerConsumer>()) {
      statement(marker->body);
    } else if (const auto* effect = s.as<hi::Evaluate>()) {
      value(effect->value);
    } else {
      fault("the emulator met a statement that lowering should have removed");
    }
  });
}

void Translator::loop(const hi::For* op) {
  const Value first = lasting_value(op->min)[0];
  const Value count = value(op->extent)[0];
  const auto iteration = [&](const Value& number) {
    const hi::ScopedBinding binding(variables_, op->name, Values{number});
    statement(op->body);
  };
  if (op->for_type != hi::ForType::Unrolled)
    return builder_.loop(op->name, first, binary(builder_, Op::Add, first, count), iteration);
  for (int i = 0; i < static_cast<int32_t>(count.known.value()); ++i) iteration(binary(builder_, Op::Add, first, i));
}

void Translator::allocate(const hi::Allocate* op) {
  Buffer buffer;
  const Type type = type_of(op->type);
  for (int i = 0; i < op->constant_allocation_size(); ++i) buffer.registers.push_back(builder_.variable(type));
  builder_.add([registers = buffer.registers, undefined = builder_.undefined(type)](Warp& warp) {
    for (const Value& value : registers)
      std::copy_n(warp.slots + undefined.slot, value.type.is_wide() ? 2 : 1, warp.slots + value.slot);
  });
  const hi::ScopedBinding binding(buffers_, op->name, buffer);
  statement(op->body);
}

std::optional<Values> Translator::registers_at(const std::string& buffer, Halide::Type type,
                                               const Halide::Expr& index) {
  const Values& array = buffers_.get(buffer).registers;
  if (array.empty()) return std::nullopt;
  if (array[0].type.bits != type.bits()) fault("the emulator cannot use the registers of {} at another width", buffer);
  Values registers;
  for (const Value& at : value(index)) {
    if (!at.known || *at.known >= array.size()) return std::nullopt;
    registers.push_back(array[*at.known].as(type_of(type)));
  }
  return registers;
}

std::pair<int, Values> Translator::pieces(const Buffer& buffer, Halide::Type type, const Halide::Expr& index,
                                          const hi::ModulusRemainder& alignment) {
  const auto* ramp = index.as<hi::Ramp>();
  const bool is_run = ramp && ramp->base.type().is_scalar() && hi::is_const_one(ramp->stride);
  int width = 1;
  if (is_run && buffer.alignment > type.bytes())
    width = std::gcd(std::gcd(alignment.modulus, alignment.remainder),
                     std::gcd(type.lanes(), buffer.alignment / type.bytes()));
  Values addresses;
  for (const Value& at : value(is_run ? ramp->base : index)) {
    const Value units = convert(builder_, at.as({Type::Int, at.type.bits}), buffer.address.type);
    const Value bytes = binary(builder_, Op::Shl, units, std::countr_zero<unsigned>(type.bytes()));
    addresses.push_back(binary(builder_, Op::Add, buffer.address, bytes));
  }
  for (int lane = width; is_run && lane < type.lanes(); lane += width)
    addresses.push_back(binary(builder_, Op::Add, addresses[0], lane * type.bytes()));
  return {width, addresses};
}

Values Translator::load(const hi::Load* op, const Values& predicate) {
  const Buffer& buffer = buffers_.get(op->name);
  const Type type = type_of(op->type);
  Values lanes;
  const auto guard = [&] { return predicate[lanes.size() % predicate.size()]; };
  builder_.quoting("a load from " + op->name, [&] {
    if (const auto registers = registers_at(op->name, op->type, op->index)) {
      builder_.check_reading(*registers);
      for (const Value& own : *registers) lanes.push_back(select(builder_, guard(), own, builder_.constant(type, 0)));
    } else if (!buffer.registers.empty()) {
      for (const Value& at : value(op->index)) {
        Value element = builder_.constant(type, 0);
        builder_.when(guard(), [&] { element = load_element(builder_, buffer.registers, at).as(type); });
        lanes.push_back(select(builder_, guard(), element, builder_.constant(type, 0)));
      }
    } else {
      const auto [width, addresses] =
          pieces(buffer, op->type, op->index, are_the_same(predicate) ? op->alignment : hi::ModulusRemainder());
      for (const Value& address : addresses)
        std::ranges::copy(emulator::load(builder_, buffer.space, address, type, width, guard()),
                          std::back_inserter(lanes));
    }
  });
  return lanes;
}

void Translator::store(const hi::Store* op) {
  const Buffer& buffer = buffers_.get(op->name);
  if (!buffer.registers.empty()) return store_registers(op);
  const Values lanes = value(op->value);
  const Values predicate = value(op->predicate);
  const auto places =
      pieces(buffer, op->value.type(), op->index, are_the_same(predicate) ? op->alignment : hi::ModulusRemainder());
  const int width = places.first;
  for (size_t first = 0; first < lanes.size(); first += width) {
    const Values piece(lanes.begin() + first, lanes.begin() + first + width);
    builder_.when(predicate[first],
                  [&] { emulator::store(builder_, buffer.space, places.second[first / width], piece); });
  }
}

void Translator::store_registers(const hi::Store* op) {
  const auto registers = registers_at(op->name, op->value.type(), op->index);
  const auto ptx = as_ptx(op->value);
  const bool is_empty_ptx = ptx && ptx->second.empty();
  // Neither of these touches its registers, which another wgmma may still be writing.
  if (registers && ptx && ptx->first == lowering::Instruction::Update &&
      (is_empty_ptx || ptx->second.find("wgmma") != std::string::npos)) {
    const auto* call = op->value.as<hi::Call>();
    const auto* source = call->args[0].as<hi::Load>();
    const auto tied = source ? registers_at(source->name, source->type, source->index) : std::nullopt;
    if (!tied || !std::ranges::equal(*tied, *registers, {}, &Value::slot, &Value::slot)) {
      const Values initial = lasting_value(call->args[0]);
      for (size_t i = 0; i < initial.size(); ++i) builder_.assign((*registers)[i], initial[i], is_empty_ptx);
    }
    instruction(call, *registers);
    return;
  }
  const Values lanes = op->value.type().is_scalar() ? value(op->value) : lasting_value(op->value);
  const Values predicate = value(op->predicate);
  const Values indices = registers ? Values() : lasting_value(op->index);
  for (size_t i = 0; i < lanes.size(); ++i) {
    builder_.when(predicate[i], [&] {
      if (registers) return builder_.assign((*registers)[i], lanes[i], !is_empty_ptx);
      store_element(builder_, buffers_.get(op->name).registers, indices[i], lanes[i]);
    });
  }
}

}  // namespace tilewright::emulator
