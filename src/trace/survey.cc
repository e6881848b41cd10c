#include "trace/survey.h"

#include <algorithm>

namespace samebits::trace {
namespace {

constexpr std::size_t kMaxEntries = 20000;

}  // namespace

void Survey::add(const Reader& reader, Record record) {
  if (record == Record::step) fingerprints.push_back(reader.step().fingerprint);
  if (record == Record::note && notes.size() < kMaxEntries) {
    const Note& note = reader.note();
    notes.push_back(
        {note.kind->text, note.line->text, note.subject->text, note.key, note.value, reader.ops()});
  }
  if (record == Record::timing && times.size() < kMaxEntries) {
    const Timing& timing = reader.timing();
    times.push_back({timing.module->text, timing.op->text, timing.calls, timing.nanoseconds});
  }
  if (record == Record::end) {
    settings = reader.settings();
    ops = reader.ops();
    cut_short = reader.cut_short();
  }
}

bool Survey::is(const std::string& setting) const {
  const auto found = settings.find(setting);
  return found != settings.end() && found->second == "yes";
}

std::string Survey::numerics() const {
  const auto chosen = std::ranges::find(notes, "numerics", &Remark::kind);
  if (chosen != notes.end()) return chosen->subject;
  const auto found = settings.find("numerics");
  return found == settings.end() ? "" : found->second;
}

Survey survey(const Chain& chain) {
  Survey result;
  Reader reader(chain);
  for (Record record = Record::op; record != Record::end;)
    result.add(reader, record = reader.next());
  return result;
}

}  // namespace samebits::trace
