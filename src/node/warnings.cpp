#include "node/warnings.h"

#include "util/text.h"

#include <fmt/format.h>

namespace jitstash {
namespace {

// All trouble with storage is one topic, since one fault tends to show in several ways.
constexpr std::string_view k_storage = "storage";

std::string down_flag(const Tier& tier) { return "down " + tier.path(); }

} // namespace

void Warnings::warn(std::string_view topic, const std::string& message, bool hides_compiles) {
  m_journal->add(Event::problem(message, hides_compiles));
  if (m_job_flags->set(fmt::format("warned {}", topic))) say(message);
}

void Warnings::note_timeout(const Tier& tier) {
  m_job_flags->set(down_flag(tier));
  warn(k_storage, fmt::format("{} gave no answer in time; this node goes on without it. "
                              "If it is only slow, raise JITSTASH_TIMEOUT from {}.",
                              tier.path(), to_seconds(m_timeout)));
}

void Warnings::note_read_failure(const Tier& tier, const Error& error) {
  if (error.subject.starts_with(m_directory->root().path())) {
    note_local_failure(error); // A fetch also writes on the node.
  } else if (error.kind == ErrorKind::timeout) {
    note_timeout(tier);
  } else if (error.kind == ErrorKind::damaged) {
    warn(k_storage, fmt::format("{} is damaged ({}); what it lost is compiled again. Its owner's "
                                "next publish repairs it, or \"jitstash verify --repair {}\".",
                                error.subject, error.cause, tier.path()));
  } else if (error.kind == ErrorKind::untrusted) {
    warn("trust", fmt::format("skipped {} ({}). Cached code runs as you; \"jitstash ls\" lists all "
                              "that is skipped.",
                              error.subject, error.cause));
  } else {
    warn(k_storage, fmt::format("cannot fetch from {} ({}); what it holds is compiled again. "
                                "Check the file system, or change JITSTASH_PATH.",
                                tier.path(), error.message()));
  }
}

void Warnings::note_write_failure(const Tier& tier, const Error& error) {
  if (error.kind == ErrorKind::timeout) {
    note_timeout(tier);
    return;
  }
  const char* fix = "Check the file system, or change JITSTASH_PATH.";
  if (error.is_refusal()) {
    fix = "Add a writable tier to JITSTASH_PATH, or set JITSTASH_SHARE=read.";
  } else if (error.kind == ErrorKind::full) {
    fix = "Run \"jitstash gc\" to free space there, or change JITSTASH_PATH.";
  }
  warn(k_storage, fmt::format("cannot write to {} ({}); new entries do not reach it. {}",
                              tier.path(), error.cause, fix));
}

void Warnings::note_backlog(const Tier& tier, std::size_t entries) {
  warn(k_storage,
       fmt::format("{} did not reach {} in time, and this node's next jobs publish "
                   "them. To finish sooner, raise JITSTASH_TIMEOUT from {}.",
                   counted(entries, "entry", "entries"), tier.path(), to_seconds(m_timeout)));
}

void Warnings::note_local_failure(const Error& error) {
  const char* fix =
      error.kind == ErrorKind::full ? "Free space there, or change" : "Check it, or change";
  warn(k_storage, fmt::format("cannot write to {} ({}); new entries are not kept. {} "
                              "JITSTASH_LOCAL_DIR.",
                              m_directory->root().path(), error.cause, fix));
}

bool Warnings::is_down(const Tier& tier) const { return m_job_flags->is_set(down_flag(tier)); }

} // namespace jitstash
