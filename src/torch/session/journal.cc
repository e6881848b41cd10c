#include "torch/session/journal.h"

#include <unistd.h>

#include <sstream>
#include <system_error>

namespace samebits::bridge {

Journal::~Journal() { close(descriptor_); }

std::string Journal::encode(const Finding& finding) {
  return std::string(to_string(finding.level)) + '\t' + finding.op + '\t' + finding.reason + '\t' +
         finding.location + '\n';
}

std::vector<Finding> Journal::decode(const std::string& text) {
  std::vector<Finding> findings;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream fields(line);
    std::string level;
    Finding& finding = findings.emplace_back();
    for (std::string* field : {&level, &finding.op, &finding.reason, &finding.location}) {
      std::getline(fields, *field, '\t');
    }
    finding.level = level == to_string(Level::machine) ? Level::machine : Level::unverified;
  }
  return findings;
}

void Journal::append(const Finding& finding) const {
  // One write, so that the lines of different processes do not mix.
  const std::string line = encode(finding);
  if (write(descriptor_, line.data(), line.size()) != std::ssize(line)) {
    throw std::system_error(errno, std::generic_category(),
                            "samebits: cannot tell the run's other processes of a lower verdict");
  }
}

std::vector<Finding> Journal::read_new() {
  std::string text;
  char block[4096];
  for (ssize_t count = 0;
       (count = pread(descriptor_, block, sizeof(block), read_ + std::ssize(text))) > 0;) {
    text.append(block, count);
  }
  text.resize(text.rfind('\n') + 1);
  read_ += std::ssize(text);
  return decode(text);
}

}  // namespace samebits::bridge
