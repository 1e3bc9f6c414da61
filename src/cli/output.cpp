#include "cli/output.h"

#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <ctime>

namespace jitstash {
namespace {

constexpr Duration k_between_redraws = std::chrono::milliseconds(200);
constexpr std::string_view k_erase_line = "\r\033[K";

/// Returns the columns that `text` takes on a terminal, as fmt estimates them.
std::size_t width_of(const std::string& text) {
  const std::size_t ample = 2 * text.size();
  return ample - (fmt::formatted_size("{:<{}}", text, ample) - text.size());
}

} // namespace

Result<int> print(std::string_view text, int status) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return fail_with_errno(errno, "cannot write the output");
  }
  return status;
}

Table::Table(const std::vector<std::string>& headings) {
  auto& row = m_rows.emplace_back();
  for (const auto& heading : headings) {
    m_to_the_right.push_back(heading.starts_with('>'));
    row.push_back(heading.substr(m_to_the_right.back() ? 1 : 0));
  }
}

void Table::add(std::vector<std::string> cells) {
  for (auto& cell : cells) cell = printable(cell);
  m_rows.push_back(std::move(cells));
}

std::string Table::text() const {
  if (m_rows.size() == 1) return {};
  std::vector<std::size_t> widths(m_to_the_right.size());
  for (const auto& row : m_rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], width_of(row.at(i)));
    }
  }
  std::string text;
  for (const auto& row : m_rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      text.append("  ").append(m_to_the_right[i] ? padding + row[i] : row[i] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

std::string skipped_lines(const std::vector<Error>& problems) {
  std::string text;
  for (const Error& problem : problems) {
    text += fmt::format("  skipped {}\n", printable(problem.message()));
  }
  return text;
}

Json json_of(const std::vector<Error>& problems) {
  Json list = Json::array();
  for (const Error& problem : problems) {
    list.push_back({{"path", problem.subject}, {"cause", problem.cause}});
  }
  return list;
}

std::string packs_left_line(std::size_t count) {
  if (count == 0) return {};
  return fmt::format("  left {} that you did not publish\n", counted(count, "pack", "packs"));
}

int status_after(const std::vector<Error>& problems) {
  return std::ranges::count(problems, ErrorKind::timeout, &Error::kind) > 0 ? 1 : 0;
}

std::string percent(std::optional<double> share) {
  // It is rounded down, so that 100% means all.
  return share ? fmt::format("{:.0f}%", std::floor((*share * 100) + 1e-9)) : "-";
}

std::string local_time(Time time) {
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm parts{};
  std::array<char, 32> text{};
  if (localtime_r(&seconds, &parts) == nullptr) return {};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &parts)};
}

ProgressLine::ProgressLine(std::string task) : m_task(std::move(task)) {
  if (isatty(STDERR_FILENO) == 0) return;
  m_progress = Progress([this](std::uint64_t done, std::uint64_t total) { show(done, total); });
}

void ProgressLine::show(std::uint64_t done, std::uint64_t total) {
  if (!has_passed(m_next)) return;
  m_next = deadline_in(k_between_redraws);
  m_shown = true;
  const std::string line =
      fmt::format("{}{}: {} of {}", k_erase_line, m_task, human_size(done), human_size(total));
  std::ignore = std::fputs(line.c_str(), stderr);
}

void ProgressLine::clear() {
  if (std::exchange(m_shown, false)) {
    std::ignore = std::fputs(std::string(k_erase_line).c_str(), stderr);
  }
}

} // namespace jitstash
