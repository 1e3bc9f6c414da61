// This file has the command `broadcast`, and the hidden `receive` that it runs on each node.

#include "upkeep/broadcast.h"
#include "cli/commands.h"
#include "launcher/subprocess.h"
#include "util/quantity.h"
#include "util/text.h"

#include <fmt/format.h>
#include <unistd.h>

namespace jitstash {
namespace {

// Starting a step on thousands of nodes takes longer than reading a tier.
constexpr int k_timeouts_for_a_step = 12;
constexpr std::string_view k_transit_prefix = "jitstash-parcel-";

class Broadcast {
public:
  Broadcast(const Context& context, Variables variables, std::string program,
            const std::string& via)
      : m_context(&context), m_variables(std::move(variables)), m_program(std::move(program)),
        m_source(fmt::format("{}/{}{}", via, k_transit_prefix, random_name())),
        m_destination(fmt::format("{}/{}{}", via, k_transit_prefix, random_name())) {}

  Result<BroadcastSummary> run() {
    const BroadcastSummary summary = TRY(
        write_broadcast_pack(FileSystem::real(), m_context->settings, m_context->trust, m_source));
    m_step_timeout =
        k_timeouts_for_a_step * time_to_read(summary.bytes, m_context->settings.timeout);
    // The file is overwritten by force, since nodes may share the directory.
    auto sent = run_helper({"sbcast", "--force", m_source, m_destination}, m_variables,
                           deadline_in(m_step_timeout));
    best_effort(FileSystem::real().top().remove(m_source));
    // A node may rely on the pack only once all nodes have it.
    for (const char* action : {"take", "confirm"}) {
      if (sent) sent = on_each_node(action);
    }
    if (sent) return summary;
    if (sent.error().kind != ErrorKind::missing) best_effort(on_each_node("discard"));
    return Failure(sent.error());
  }

private:
  Result<std::string> on_each_node(const char* action) const {
    // In a heterogeneous job, srun starts only the component that it is told to.
    const std::vector<int> components = slurm_components({m_variables, {}});
    if (components.empty()) return run_step(action, m_context->job.nodes, {});
    // Every component gets its step even if another has failed, so that all of them discard.
    Result<std::string> outcome;
    for (std::size_t group = 0; group < components.size(); ++group) {
      auto done = run_step(action, components[group], {fmt::format("--het-group={}", group)});
      if (outcome) outcome = std::move(done);
    }
    return outcome;
  }

  Result<std::string> run_step(const char* action, int nodes,
                               std::vector<std::string> words) const {
    words.insert(words.begin(), "srun");
    words.insert(words.end(),
                 {fmt::format("--nodes={}", nodes), fmt::format("--ntasks={}", nodes),
                  "--ntasks-per-node=1", "--overlap", "--mpi=none", "--export=ALL", "--quiet",
                  "--job-name=jitstash", m_program, "receive", action, m_destination});
    return run_helper(words, m_variables, deadline_in(m_step_timeout));
  }

  const Context* m_context;
  Variables m_variables;
  std::string m_program;
  std::string m_source;
  std::string m_destination;
  Duration m_step_timeout{};
};

Result<void> receive_pack(Node& node, const std::string& path) {
  const File arrived = TRY(FileSystem::real().top().open_to_read(path));
  const FileStatus status = TRY(arrived.status());
  if (!status.is_file() || status.owner != geteuid() || status.others_can_write()) {
    return fail(ErrorKind::untrusted, path, "another user could have written it");
  }
  const std::string incoming = BroadcastPack::incoming_name();
  TRY(node.directory().write(
      incoming, [&](const File& copy) { return copy.write_from(arrived, status.size); }));
  return node.adopt_broadcast(incoming);
}

} // namespace

Result<int> command_broadcast(const Invocation& invocation) {
  // The sender needs no node directory, and the setting may name a variable that only nodes have.
  Invocation sender = invocation;
  sender.flags["local_dir"] = "/";
  const Context context = TRY(sender.context());
  if (!context.job.id.starts_with("slurm") || context.job.nodes < 1) {
    return fail(ErrorKind::invalid, "broadcast",
                "this is no Slurm allocation; call it in a batch script or under salloc, or use "
                "\"mpiexec python -m jitstash.mpi\"");
  }
  if (context.settings.cache == CacheMode::none || context.settings.share == ShareMode::none) {
    return 0;
  }
  Variables variables = TRY(portable_settings(invocation.environment, invocation.flags));
  variables.insert(invocation.environment.variables.begin(),
                   invocation.environment.variables.end());
  const std::string program = TRY(FileSystem::real().top().link_target("/proc/self/exe"));

  const auto summary =
      Broadcast(context, variables, program, TRY(invocation.absolute(invocation.via))).run();
  if (!summary) {
    // This is no error, since under "set -e" one would end the job.
    say(fmt::format("the broadcast failed ({}); each node reads the tiers itself.",
                    summary.error().message()));
  } else if (!summary->complete) {
    say(fmt::format("sent only {}; after a miss each node reads the tiers itself. Raise "
                    "JITSTASH_LOCAL_MAX_SIZE, or see \"jitstash doctor\".",
                    human_size(summary->bytes)));
  } else if (invocation.verbose) {
    say(fmt::format("sent {}, {}, to {}", counted(summary->entries, "entry", "entries"),
                    human_size(summary->bytes),
                    counted(static_cast<std::size_t>(context.job.nodes), "node", "nodes")));
  }
  return 0;
}

Result<int> command_receive(const Invocation& invocation) {
  const std::string& action = invocation.operands.front();
  const std::string& path = invocation.operands.back();
  if (!path.substr(path.rfind('/') + 1).starts_with(k_transit_prefix)) {
    return fail(ErrorKind::invalid, "receive", "only \"jitstash broadcast\" calls this");
  }
  // The file stays until all nodes have taken it, since they may share the directory.
  if (action != "take") best_effort(FileSystem::real().top().remove(path));
  const auto node = TRY(Node::open(FileSystem::real(), TRY(invocation.context())));
  if (action == "take") {
    TRY(receive_pack(*node, path));
  } else if (action == "confirm") {
    TRY(BroadcastPack::confirm(node->directory(), node->context().job, node->context().job.nodes));
  } else {
    BroadcastPack::discard(node->directory(), node->context().job);
  }
  return 0;
}

} // namespace jitstash
