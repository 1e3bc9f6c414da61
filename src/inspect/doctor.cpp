#include "inspect/doctor.h"

#include "config/capacity.h"
#include "config/catalog.h"
#include "inspect/inventory.h"
#include "node/local_disk_usage.h"
#include "node/recent_jobs.h"
#include "os/machine.h"
#include "stage/stage.h"
#include "tier/open_tier.h"
#include "usage/history.h"
#include "util/text.h"
#include "util/threads.h"

#include <fmt/format.h>

#include <algorithm>

namespace jitstash {
namespace {

constexpr std::size_t k_most_problems_of_a_tier = 5;

struct Probe {
  std::string state;
  std::string file_system;
  Result<void> written;
};

Result<Probe> probe_tier(const Tier& tier, WritePolicy policy, bool may_write) {
  constexpr std::array k_states{"missing", "directory",
                                "file"}; // They follow TierDescription::Kind.
  const TierDescription found = TRY(tier.describe());
  return Probe{found.is_promoted ? "promoted" : k_states.at(static_cast<std::size_t>(found.kind)),
               found.storage,
               may_write ? tier.try_writing(policy) : fail(ErrorKind::read_only, tier.path(), "")};
}

class Doctor {
public:
  Doctor(FileSystem& file_system, const Context& context, const Environment& environment)
      : m_file_system(&file_system), m_context(&context), m_environment(&environment) {}

  DoctorReport run() {
    check_tiers();
    check_node();
    check_memory();
    check_variables();
    check_home();
    return std::move(m_result);
  }

private:
  [[nodiscard]] const Settings& settings() const { return m_context->settings; }
  void note(std::string what, std::string fix) {
    m_result.problems.push_back({std::move(what), std::move(fix)});
  }

  void check_tiers() {
    std::vector<std::shared_ptr<const Tier>> tiers;
    std::vector<AbandonableTask<Probe>> probes;
    const bool writes =
        settings().share == ShareMode::readwrite && settings().cache != CacheMode::none;
    for (const auto& path : settings().tiers) {
      const auto tier = tiers.emplace_back(open_tier(path, m_context->trust, *m_file_system));
      const bool may_write = writes && (settings().write.empty() || path == settings().write);
      probes.emplace_back(path, [tier, may_write, policy = WritePolicy::of(settings())] {
        return probe_tier(*tier, policy, may_write);
      });
    }
    const Deadline deadline = deadline_in(settings().timeout);
    std::vector<Result<Probe>> probed;
    probed.reserve(probes.size());
    for (auto& probe : probes) probed.push_back(probe.await(deadline));
    for (std::size_t i = 0; i < tiers.size(); ++i) check_tier(tiers[i], probed[i]);

    const auto answered = [](const Result<Probe>& probe) { return probe.has_value(); };
    if (writes && std::ranges::all_of(probed, answered) &&
        std::ranges::none_of(m_result.tiers, &DoctorReport::TierFacts::writable)) {
      note("no tier can be written, so new entries stay on their node",
           "Add a writable directory to JITSTASH_PATH, or set JITSTASH_SHARE=read.");
    }
    if (settings().tier_is_fallback && settings().share != ShareMode::none) {
      note("neither JITSTASH_PATH nor SCRATCH is set, so nodes share nothing",
           "Set JITSTASH_PATH to a directory that all nodes can reach.");
    }
  }

  void check_tier(const std::shared_ptr<const Tier>& tier, const Result<Probe>& probe) {
    auto& facts = m_result.tiers.emplace_back(tier->path(), "unreadable");
    if (!probe) {
      if (probe.error().kind == ErrorKind::timeout) facts.state = "no answer";
      return note_error(*tier, probe.error());
    }
    m_answering.push_back(tier);
    facts = {tier->path(), probe->state, probe->file_system, probe->written.has_value()};
    if (!probe->written && !probe->written.error().is_refusal()) {
      const Error& error = probe->written.error();
      note(fmt::format("cannot write to {} ({})", tier->path(), error.cause),
           error.kind == ErrorKind::full
               ? fmt::format("Free space there, as with \"jitstash gc {} --max-size 1G\".",
                             tier->path())
               : "Check the file system, or take the tier out of JITSTASH_PATH.");
    }
    // Jobs write only to the first tier that they can.
    const bool is_written =
        facts.writable &&
        std::ranges::count(m_result.tiers, true, &DoctorReport::TierFacts::writable) == 1;
    if (facts.state == "missing" && !is_written && m_context->uses_tiers() &&
        (settings().tiers.size() > 1 || settings().share == ShareMode::read)) {
      note(tier->path() + " does not exist, and your jobs do not make it",
           "Correct JITSTASH_PATH.");
    }
    const Inventory inventory = take_inventory(tier, settings().timeout, false);
    facts.bytes = inventory.bytes;
    facts.entries = inventory.entries.size();
    for (const auto& entry : inventory.entries) {
      const auto topics = topics_in(entry.notes);
      const auto host = topics.find(k_host_topic);
      facts.for_this_cpu += host == topics.end() || host->second == cpu_identity() ? 1U : 0U;
    }
    facts.untrusted = inventory.untrusted_entries.size();
    for (std::size_t i = 0; i < inventory.problems.size(); ++i) {
      facts.untrusted += inventory.problems[i].kind == ErrorKind::untrusted ? 1U : 0U;
      if (i < k_most_problems_of_a_tier) note_error(*tier, inventory.problems[i]);
    }
  }

  void note_error(const Tier& tier, const Error& error) {
    std::string fix = "Check the file system, or take the tier out of JITSTASH_PATH.";
    if (error.kind == ErrorKind::timeout) {
      fix += " If it is only slow, raise JITSTASH_TIMEOUT.";
    } else if (error.kind == ErrorKind::damaged) {
      fix = fmt::format("Its owner runs \"jitstash verify --repair {}\".", tier.path());
    } else if (error.kind == ErrorKind::untrusted) {
      fix = "Admit it only if you would run that user's code; jobs skip it, and compile.";
    } else if (error.kind == ErrorKind::denied) {
      fix = "Ask its owner to let you read it, as with \"chmod 755\".";
    } else if (error.kind == ErrorKind::newer) {
      fix = "Upgrade jitstash.";
    }
    note(error.message(), std::move(fix));
  }

  void check_node() {
    const std::string fix =
        "Set JITSTASH_LOCAL_DIR to a directory of yours on this node's own disk or RAM.";
    const auto node = Node::open(*m_file_system, *m_context);
    if (!node) {
      return note(fmt::format("there is no node directory ({})", node.error().message()), fix);
    }
    const File& root = (*node)->directory().root();
    const Volume volume = root.volume().value_or(Volume{});
    const Stage stage(**node);
    m_result.node = {root.path(), volume.type,
                     stage.place() != nullptr ? stage.place()->root().path() : "",
                     LocalDiskUsage(**node, stage.place(), false).bytes()};
    if (!volume.is_local) {
      note(fmt::format("the node directory is on {}, which may be shared", volume.type), fix);
    }
    if (const auto written = try_writing(root); !written) {
      note(fmt::format("cannot write to {} ({})", root.path(), written.error().cause), fix);
    }
    if (!stage.runs_code()) {
      note("no local directory is safe from other users, allowed to run code, and has a path that "
           "needs no quotes",
           fix);
    }
  }

  void check_memory() {
    m_result.memory_limit = limit_in_bytes(settings().memory_limit, *m_file_system, *m_environment);
    if (const auto problem = settings().memory_limit.problem()) {
      note(problem->what, problem->fix);
    }
    const auto node = NodeDirectory::open(*m_file_system, settings(), m_context->trust,
                                          m_context->local_candidates);
    const History history = History::read(m_answering, false, settings().timeout,
                                          node ? read_recent_jobs(**node) : Usage{});
    for (const auto* job : history.usage.latest_jobs()) {
      if (job->second.memory.empty()) continue;
      m_result.memory_job = job->second;
      break;
    }
  }

  void check_variables() {
    const std::string home = m_environment->get("HOME");
    for (const Declaration& declaration : catalog(settings())) {
      const std::string off = declaration.switched_off_by(*m_environment);
      if (!off.empty() && settings().cache != CacheMode::none && !declaration.shares_when_off) {
        note(fmt::format("{} turns off the cache of {}, so every job compiles", off,
                         declaration.title()),
             "Unset it. If it was set to keep that cache out of home, jitstash does that now.");
      }
      if (!Stage::is_users_choice(declaration, *m_environment)) continue;
      const std::string path = m_environment->get(declaration.variable);
      m_result.users_directories.emplace(declaration.variable, path);
      if (home.size() > 1 && path.starts_with(home + '/')) {
        note(fmt::format("{} keeps a cache in home", declaration.variable),
             "Unset it, and jitstash chooses a directory on the node.");
      }
    }
  }

  void check_home() {
    const std::string home = m_environment->get("HOME");
    if (!home.starts_with('/')) return;
    using Caches = std::vector<DoctorReport::HomeCache>;
    const auto measure = [file_system = m_file_system, home, declarations = catalog(settings())] {
      Caches found;
      for (const Declaration& declaration : declarations) {
        for (const auto& name : declaration.home_caches) {
          const std::string path = fmt::format("{}/{}", home, name);
          const std::uint64_t bytes = measure_tree(file_system->top(), path).bytes;
          if (bytes > 0) found.push_back({declaration.name, path, bytes});
        }
      }
      return found;
    };
    auto caches = AbandonableTask<Caches>(home, measure).await(deadline_in(settings().timeout));
    if (!caches) {
      return note(caches.error().message(), "Check the file system, or raise JITSTASH_TIMEOUT.");
    }
    m_result.in_home = std::move(*caches);
    for (const auto& cache : m_result.in_home) {
      note(fmt::format("{} has a cache in home, from runs without jitstash", cache.framework),
           fmt::format("Delete {}.", cache.path));
    }
  }

  FileSystem* m_file_system;
  const Context* m_context;
  const Environment* m_environment;
  std::vector<std::shared_ptr<const Tier>> m_answering;
  DoctorReport m_result;
};

} // namespace

DoctorReport DoctorReport::of(FileSystem& file_system, const Context& context,
                              const Environment& environment) {
  return Doctor(file_system, context, environment).run();
}

} // namespace jitstash
