#include "trace/noted_causes.h"

#include <algorithm>
#include <cctype>

namespace samebits::trace {
namespace {

using Remark = Survey::Remark;

struct Symptom {
  const Cause& cause;
  uint64_t op_index;
  const Survey& second;

  bool is_draw() const { return cause.kind == "generator"; }
  bool is_input() const { return cause.kind == "data" || cause.kind == "loader"; }
  // The same ops ran, on other tensors or in another order.
  bool is_rearrangement() const {
    if (cause.first.has_value() && cause.first->has(Op::kEnters)) return false;
    return cause.kind == "data" || cause.kind == "shape" || cause.kind == "sequence" ||
           cause.kind == "weights";
  }
  bool is_unexplained() const { return is_draw() || is_input() || is_rearrangement(); }
  bool is_about(const Remark& note) const {
    return note.subject.starts_with("PyTorch") ? is_draw() : is_input();
  }
};

struct Rule {
  std::string_view note;
  std::string_view kind;
  bool (*applies)(const Symptom&, const Remark&);
  std::string_view what;  // with the note's subject in place of a %
  std::string_view fix;
};

bool is_other_listing(const Symptom& symptom, const Remark& note) {
  return symptom.is_input() && note.ops_before <= symptom.op_index &&
         std::ranges::any_of(symptom.second.notes, [&](const Remark& other) {
           return other.kind == note.kind && other.key == note.key && other.value != note.value;
         });
}

bool is_any_symptom(const Symptom& symptom, const Remark& /*note*/) {
  return symptom.is_unexplained();
}

// The best evidence first.
constexpr Rule kRules[] = {
    {"listing", "listing", is_other_listing, "A directory listing came in another order.",
     "Run the script with `samebits run`, or sort the listing."},
    {"seen-unrepeatable-seed", "unrepeatable-seed",
     [](const Symptom& s, const Remark&) { return s.is_draw() || s.is_input(); }, "%.",
     "Give it a fixed seed. To vary it, pass one in as an option."},
    {"seen-finishing-order", "finishing-order", is_any_symptom, "%.",
     "Take the results in the order of the work: use `map` or `samebits.prefetch`, or sort them "
     "by an index."},
    {"seen-shared-generator", "shared-generator", is_any_symptom, "%.",
     "Give each thread or task a generator of its own."},
    {"seen-shared-tensor", "shared-tensor", is_any_symptom, "%.",
     "Let each return its part, and combine the parts in a fixed order."},
    {"seen-shared-work", "shared-generator", is_any_symptom, "%.",
     "Use an executor or `samebits.prefetch`, which give each item a stream."},
    // A race may show before its second thread has drawn in this run.
    {"shared-generator", "shared-generator",
     [](const Symptom& s, const Remark& note) { return s.is_about(note); },
     "Two threads draw from %, in the order that timing gives.",
     "Run the script with `samebits run`, or give the thread a generator of its own."},
    {"unseeded-generator", "unseeded-generator",
     [](const Symptom& s, const Remark& note) {
       return s.is_about(note) && note.ops_before <= s.op_index;
     },
     "% was never seeded.", "Run the script with `samebits run`, or seed it."},
    {"threaded-backward", "threaded-backward",
     [](const Symptom& s, const Remark& note) {
       return s.is_rearrangement() && (s.cause.line == note.line || note.ops_before <= s.op_index);
     },
     "Several threads built the graph, and the backward pass adds gradients in an order that "
     "follows which thread got which part.",
     "Run the script with `samebits run`, or run the forward pass on one thread."},
    {"address-order", "address-order",
     [](const Symptom& s, const Remark& note) {
       return s.is_rearrangement() && note.ops_before <= s.op_index && note.subject != "tensors";
     },
     "A set of % is ordered by their addresses, which are new in every run.",
     "Run the script with `samebits run`, or keep them in a list."},
    {"address-order", "address-order",
     [](const Symptom& s, const Remark& note) {
       return s.is_rearrangement() && note.ops_before <= s.op_index;
     },
     "A set of % is ordered by their addresses, which are new in every run.",
     "Keep them in a list, or as the keys of a dictionary."},
};

std::string sentence(std::string_view pattern, const std::string& subject) {
  std::string text(pattern);
  if (const std::size_t at = text.find('%'); at != text.npos) text.replace(at, 1, subject);
  // A name keeps its spelling.
  if (text.starts_with("a ") || text.starts_with("the ")) {
    text[0] = static_cast<char>(std::toupper(text[0]));
  }
  return text;
}

void apply_rule(Cause& cause, const Rule& rule, const Remark& note, bool is_rearrangement) {
  const bool is_elsewhere = !cause.line.empty() && cause.line != note.line;
  const char* const verb = is_rearrangement ? "showed" : "reached PyTorch";
  cause.what = sentence(rule.what, note.subject);
  if (is_elsewhere)
    cause.what += " The difference " + std::string(verb) + " at " + cause.line + '.';
  cause.kind = rule.kind;
  cause.fix = rule.fix;
  cause.line = note.line;
}

}  // namespace

void consult_notes(Cause& cause, uint64_t op_index, const Survey& first, const Survey& second) {
  const Symptom symptom{cause, op_index, second};
  for (const Rule& rule : kRules) {
    for (const Remark& note : first.notes) {
      if (note.kind != rule.note || !rule.applies(symptom, note)) continue;
      return apply_rule(cause, rule, note, symptom.is_rearrangement());
    }
  }
  if (!symptom.is_unexplained()) return;
  const auto suspect = std::ranges::find_if(first.notes, [](const Remark& note) {
    return note.kind.starts_with("suspected-") || note.kind.starts_with("seen-");
  });
  if (suspect == first.notes.end()) return;
  cause.fix += " One suspect, at " + suspect->line + ": " + suspect->subject + '.';
}

}  // namespace samebits::trace
