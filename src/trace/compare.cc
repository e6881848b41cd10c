#include "trace/compare.h"

#include <algorithm>

#include "trace/alignment.h"
#include "trace/noted_causes.h"
#include "trace/torch_versions.h"

namespace samebits::trace {
namespace {

class Inquiry {
 public:
  Inquiry(const Chain& first, const Chain& second)
      : chains_{first, second}, found_(align(first, second)) {}

  Comparison conclude() && {
    Comparison result{Outcome::same, find_cause()};
    result.equal_steps = found_.equal_steps;
    if (result.cause.has_value()) result.outcome = Outcome::different;
    remark(result);
    compare_numerics(result);
    compare_torch_versions(result);
    std::move(std::begin(found_.surveys), std::end(found_.surveys), result.surveys);
    return result;
  }

 private:
  const Unmatched& op(int run, int64_t at) const { return found_.unmatched[run][at]; }
  uint64_t steps(int run) const { return found_.surveys[run].fingerprints.size(); }
  bool either_is(const char* setting) const {
    return found_.surveys[0].is(setting) || found_.surveys[1].is(setting);
  }
  bool is_cut_short() const { return found_.surveys[0].cut_short || found_.surveys[1].cut_short; }

  std::optional<Cause> find_cause() const {
    // Where the weights part, a harmless difference before must not hide the one that matters.
    const uint64_t from_step = found_.steps_differ ? found_.equal_steps : 0;
    for (int64_t at = 0; at < std::ssize(found_.unmatched[0]); ++at) {
      const Unmatched& a = op(0, at);
      if (a.step >= from_step && a.partner != kNone &&
          a.contradicts(op(1, a.partner), found_.steps_differ)) {
        return trace_back(at);
      }
    }
    const int64_t extras[] = {first_extra(0), first_extra(1)};
    // Devices and options change the ops on the way, which is no matter if the steps agree.
    const bool both_have_extras = extras[0] != kNone && extras[1] != kNone;
    if (both_have_extras && !is_cut_short() && !found_.overflowed) {
      const uint64_t index = op(0, extras[0]).index;
      return with_notes(explain_extra(sight(0, index), 0, sight(1, op(1, extras[1]).index)), index);
    }
    if (found_.steps_differ) return with_notes(weights_cause());
    if (steps(0) == steps(1) || is_cut_short()) return std::nullopt;
    return Cause{"sequence",
                 "The first run took " + std::to_string(steps(0)) + " steps, and the second " +
                     std::to_string(steps(1)) + '.',
                 "", "Compare the two runs' options and stopping rules."};
  }

  // Of those after the last step that is equal.
  int64_t first_extra(int run) const {
    const std::vector<Unmatched>& list = found_.unmatched[run];
    const auto extra = std::find_if(list.begin(), list.end(), [&](const Unmatched& mark) {
      return mark.partner == kNone && mark.step >= found_.equal_steps;
    });
    return extra == list.end() ? kNone : extra - list.begin();
  }

  // The earliest op that passed a difference on to this one.
  int64_t root_of(int run, int64_t at) const {
    for (int64_t parent = op(run, at).parent; parent != kNone;
         parent = op(run, at = parent).parent) {
      const Unmatched& mark = op(run, parent);
      if (mark.partner != kNone && mark.outputs == op(1 - run, mark.partner).outputs) break;
    }
    return at;
  }

  Cause trace_back(int64_t symptom) const {
    int64_t roots[] = {root_of(0, symptom), root_of(1, op(0, symptom).partner)};
    const auto is_extra = [&](int run) { return op(run, roots[run]).partner == kNone; };
    for (const int run : {0, 1}) {
      if (!is_extra(run)) continue;
      // A run with smaller batches has more ops at the same site.
      if (!is_extra(1 - run) && op(run, roots[run]).site == op(1 - run, roots[1 - run]).site) {
        return pair_cause(op(0, roots[0]), op(1, roots[1]));
      }
      std::optional<Sighting> instead;
      if (is_extra(1 - run)) instead = sight(1 - run, op(1 - run, roots[1 - run]).index);
      return with_notes(explain_extra(sight(run, op(run, roots[run]).index), run, instead),
                        op(0, roots[0]).index);
    }
    const Unmatched& first = op(0, std::min(roots[0], op(1, roots[1]).partner));
    return pair_cause(first, op(1, first.partner));
  }

  Cause pair_cause(const Unmatched& a, const Unmatched& b) const {
    const Sighting first = sight(0, a.index);
    const Sighting second = sight(1, b.index);
    Evidence evidence{.stock = either_is("stock")};
    for (const int run : {0, 1}) {
      const uint64_t wanted = (run == 0 ? b : a).generator;
      for (const Unmatched& mark : found_.unmatched[run]) {
        if (mark.index >= (run == 0 ? a : b).index || evidence.extra_draw.has_value()) break;
        if (wanted == 0 || mark.generator != wanted) continue;
        evidence.extra_draw = sight(run, mark.index);
        evidence.extra_draw_run = run;
      }
    }
    const std::size_t input = differing_input(first, second).value_or(first.inputs.size());
    if (input < first.inputs.size() && first.inputs[input].age - 1 < a.index) {
      evidence.producer = sight(0, a.index - first.inputs[input].age);
    }
    return with_notes(explain_pair(first, second, evidence), a.index);
  }

  Cause with_notes(Cause cause, uint64_t op_index = UINT64_MAX) const {
    consult_notes(cause, op_index, found_.surveys[0], found_.surveys[1]);
    return cause;
  }

  Sighting sight(int run, uint64_t index) const {
    Reader reader(chains_[run]);
    seek(reader, Record::op, [&] { return reader.ops() == index; });
    return {reader.op(), reader.steps(), reader.in_later_process()};
  }

  Cause weights_cause() const {
    Reader readers[] = {Reader(chains_[0]), Reader(chains_[1])};
    for (Reader& reader : readers) {
      seek(reader, Record::step, [&] { return reader.steps() == found_.equal_steps; });
    }
    const auto& a = readers[0].step().tensors;
    const auto& b = readers[1].step().tensors;
    const auto [at, other] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(),
                                           [](auto x, auto y) { return x.second == y.second; });
    return explain_weights(found_.equal_steps, readers[0].step().line->text,
                           at == a.end() || other == b.end() ? "" : at->first->text,
                           either_is("light"));
  }

  template <class Found>
  static void seek(Reader& reader, Record wanted, Found found) {
    for (Record record = reader.next(); record != wanted || !found(); record = reader.next()) {
      if (record == Record::end) throw Unreadable("a recording changed while it was being read");
    }
  }

  void remark(Comparison& result) const {
    const auto cannot_tell = [&](std::string why) {
      result.remarks.push_back(std::move(why));
      if (result.outcome == Outcome::same) result.outcome = Outcome::unknown;
    };
    for (const int run : {0, 1}) {
      if (found_.surveys[run].cut_short) {
        cannot_tell(chains_[run][0] + " was cut short after " + std::to_string(steps(run)) +
                    " steps, and was read up to its last whole record.");
      }
    }
    if (found_.overflowed) cannot_tell("Too many ops differ to compare them all.");
    if (found_.equal_steps == 0 && std::min(found_.surveys[0].ops, found_.surveys[1].ops) == 0 &&
        result.outcome == Outcome::same) {
      cannot_tell("There are no ops or optimizer steps to compare.");
    }
    for (const int run : {0, 1}) {
      const auto extras = std::ranges::count(found_.unmatched[run], kNone, &Unmatched::partner);
      if (extras == 0 || result.outcome != Outcome::same) continue;
      result.remarks.push_back("Only " + std::string(Evidence().names[run]) + " ran " +
                               std::to_string(extras) + " of its ops, which changed nothing else.");
    }
    if (result.cause.has_value() && !found_.steps_differ && found_.equal_steps > 0) {
      result.remarks.push_back("The weights agree for " + std::to_string(found_.equal_steps) +
                               " steps all the same.");
    }
  }

  void compare_numerics(Comparison& result) const {
    const std::string first = found_.surveys[0].numerics();
    const std::string second = found_.surveys[1].numerics();
    if (first == second || first.empty() || second.empty()) return;
    const std::string mismatch =
        "The first run used numerics " + first + ", and the second numerics " + second + '.';
    const auto follows = [](std::string_view kind) {
      return kind == "kernel" || kind == "sequence" || kind == "weights";
    };
    if (!result.cause.has_value() || !follows(result.cause->kind)) {
      return result.remarks.push_back(mismatch);
    }
    result.cause->kind = "numerics";
    result.cause->what = mismatch + ' ' + result.cause->what;
    result.cause->fix = "Give both runs the same --numerics.";
  }

  void compare_torch_versions(Comparison& result) const {
    if (!result.cause.has_value()) return;
    blame_torch_versions(*result.cause, torch_version(found_.surveys[0].settings),
                         torch_version(found_.surveys[1].settings));
  }

  Chain chains_[2];
  Alignment found_;
};

}  // namespace

Comparison compare(const Chain& first, const Chain& second) {
  return Inquiry(first, second).conclude();
}

}  // namespace samebits::trace
