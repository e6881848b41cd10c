#include "trace/cause.h"

#include <algorithm>

#include "trace/encoding.h"

namespace samebits::trace {
namespace {

constexpr const char* kUseSamebits = "Run the script with `samebits run`";

std::vector<Sighting::Tensor> tensors_of(const std::vector<Value>& values) {
  std::vector<Sighting::Tensor> tensors;
  for (const Value& value : values) {
    std::string sizes;
    try {
      for (Fields fields(value.sizes); !fields.empty();) {
        sizes += (sizes.empty() ? "" : ", ") + std::to_string(fields.number());
      }
    } catch (const Malformed&) {
      sizes = "?";
    }
    tensors.push_back(
        {value.type->text + '[' + sizes + ']', value.digest, value.age, value.allocated_at->text});
  }
  return tensors;
}

std::string title(const Sighting& op) {
  return op.op + (op.module.empty() ? "" : " in " + op.module) +
         (op.has(Op::kBackward) ? " (backward pass)" : "");
}

std::string at(const std::string& line) { return line.empty() ? "" : " at " + line; }

Cause generator_cause(const Sighting& first, const Sighting& second, const Evidence& evidence) {
  const std::string symptom = title(first) + at(first.line) + " got other random numbers";
  if (evidence.extra_draw.has_value()) {
    return {"generator",
            symptom + ": only " + evidence.names[evidence.extra_draw_run] +
                " had drawn from the generator" + at(evidence.extra_draw->line) + '.',
            evidence.extra_draw->line,
            "Put that code inside `torch.random.fork_rng()`, or give it a generator of its own. "
            "Starting a loop over a DataLoader draws too."};
  }
  if (first.in_later_process != second.in_later_process) {
    return {"generator", symptom + ": a new process did not restore the generator's state.",
            first.line,
            "Save `samebits.state_dict()` in the checkpoint, and call `samebits.load_state_dict` "
            "on resuming. On stock PyTorch, save `torch.get_rng_state()`."};
  }
  return {"generator", symptom + ": its generator was seeded differently, or not at all.",
          first.line,
          evidence.stock && !first.has(Op::kOwnGenerator)
              ? std::string(kUseSamebits) + ", or call `torch.manual_seed` first."
              : "Give both runs the same seed."};
}

Cause input_cause(const Sighting& first, const Sighting& second, const Evidence& evidence) {
  const std::optional<std::size_t> input = differing_input(first, second);
  const char* const trace_it =
      "Look at where that value comes from: a file, a clock, NumPy or another library.";
  if (!input.has_value()) {
    return {"data", title(first) + " got the same tensors, but another number or option.",
            first.line, trace_it};
  }
  const std::string which = "Input " + std::to_string(*input + 1) + " of " + title(first);
  if (*input < first.inputs.size() && !first.inputs[*input].allocated_at.empty()) {
    return {"uninitialised", which + at(first.line) + " is memory that no op has written.",
            first.inputs[*input].allocated_at,
            "Give that tensor values, as with `torch.zeros` or `torch.nn.init`."};
  }
  if (!evidence.producer.has_value()) {
    return {"data", which + " differs, and no recorded op made it.", first.line, trace_it};
  }
  if (evidence.producer->has(Op::kReceives)) {
    return {"received",
            which + at(first.line) + " differs, and came from other ranks through " +
                evidence.producer->op + '.',
            evidence.producer->line, "Record every rank, and put the files in one folder."};
  }
  return {
      "data",
      which + at(first.line) + " differs, though " + title(*evidence.producer) +
          " wrote the same bits in both runs. The recordings do not show why.",
      evidence.producer->line,
      "Look at what happens between the two: another tensor or another part of it may have been "
      "chosen, or code outside PyTorch may have written to it."};
}

Cause entry_cause(const Sighting& op, const Evidence& evidence) {
  if (op.op != "DataLoader") {
    return {"data", "Data that entered PyTorch here differs.", op.line,
            "Look at where it comes from: a file, a clock, NumPy or another library."};
  }
  return {"loader", "The DataLoader gave another batch.", op.line,
          evidence.stock ? std::string(kUseSamebits) +
                               ": on stock PyTorch, a sample's random numbers depend on the worker."
                         : "Look in the dataset for changing files, a generator object of its own, "
                           "or floating-point work outside PyTorch."};
}

Cause cause_of(const Sighting& first, const Sighting& second, const Evidence& evidence) {
  const auto same_shape = [](const auto& a, const auto& b) { return a.shape == b.shape; };
  if (first.has(Op::kEnters)) return entry_cause(first, evidence);
  if (first.generator != second.generator) return generator_cause(first, second, evidence);
  if (evidence.producer.has_value() && evidence.producer->has(Op::kReceives)) {
    return input_cause(first, second, evidence);
  }
  if (!std::equal(first.outputs.begin(), first.outputs.end(), second.outputs.begin(),
                  second.outputs.end(), same_shape) &&
      !first.outputs.empty() && !second.outputs.empty()) {
    return {"shape",
            title(first) + " gave " + first.outputs[0].shape + " in one run and " +
                second.outputs[0].shape + " in the other, and a later result differs.",
            first.line,
            evidence.stock ? std::string(kUseSamebits) +
                                 ": on stock PyTorch, a row's bits depend on the size of its batch."
                           : "The recordings do not show why. Look at what sets that size or type, "
                             "or the order of the work."};
  }
  if (first.arguments != second.arguments || differing_input(first, second).has_value()) {
    return input_cause(first, second, evidence);
  }
  return {"kernel", title(first) + " gave different results from equal inputs.", first.line,
          evidence.stock ? std::string(kUseSamebits) +
                               ": PyTorch's kernels round by threads, timing and instruction set."
                         : "Replace that op if the verdict names it. If the verdict was portable, "
                           "this is a bug in samebits or a hardware fault: please report it."};
}

}  // namespace

Sighting::Sighting(const Op& op, uint64_t step, bool in_later_process)
    : op(op.name->text),
      module(op.module->text),
      line(op.line->text),
      step(step),
      flags(op.flags),
      in_later_process(in_later_process),
      arguments(op.arguments),
      generator(op.generator),
      inputs(tensors_of(op.inputs)),
      outputs(tensors_of(op.outputs)) {}

std::optional<std::size_t> differing_input(const Sighting& first, const Sighting& second) {
  const auto [a, b] = std::mismatch(
      first.inputs.begin(), first.inputs.end(), second.inputs.begin(), second.inputs.end(),
      [](const auto& x, const auto& y) { return x.digest == y.digest; });
  if (a == first.inputs.end() && b == second.inputs.end()) return std::nullopt;
  return a - first.inputs.begin();
}

Cause explain_pair(const Sighting& first, const Sighting& second, const Evidence& evidence) {
  Cause cause = cause_of(first, second, evidence);
  cause.first = first;
  cause.second = second;
  return cause;
}

Cause explain_extra(const Sighting& op, int run, const std::optional<Sighting>& instead) {
  Cause cause{"sequence", "Only " + std::string(Evidence().names[run]) + " ran " + title(op),
              op.line, "Compare the two runs' code and options at that line."};
  cause.what +=
      instead.has_value() ? "; the other ran " + title(*instead) + at(instead->line) + '.' : ".";
  (run == 0 ? cause.first : cause.second) = op;
  (run == 0 ? cause.second : cause.first) = instead;
  return cause;
}

Cause explain_weights(uint64_t step, const std::string& line, const std::string& tensor,
                      bool light) {
  return {"weights",
          (tensor.empty() ? "The weights first differ" : tensor + " first differs") +
              " after step " + std::to_string(step + 1) + '.',
          line,
          light ? "Record both runs in full, without --light, to see the op and the line."
                : "No recorded op explains it: look for code that writes to the weights directly."};
}

}  // namespace samebits::trace
