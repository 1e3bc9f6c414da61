// A mutation almost never keeps a checksum valid, so each harness of a format that has some makes
// them fit, as a faulty or hostile writer would.

#include "targets.h"

#include "config/catalog.h"
#include "inspect/statistics.h"
#include "node/loose.h"
#include "os/program.h"
#include "pack/bundle.h"
#include "pack/layout.h"
#include "pack/merge.h"
#include "run/report.h"
#include "stage/staged_directory.h"
#include "sync/cached_listing.h"
#include "usage/usage_collector.h"
#include "util/quantity.h"
#include "util/text.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <source_location>

namespace jitstash::fuzz {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using Seeds = std::vector<std::string>;

constexpr const char* k_namespace = "space";

void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << "a promise is broken at " << where.file_name() << ':' << where.line() << '\n';
  std::abort();
}

template <class T>
T must(Result<T> result, std::source_location where = std::source_location::current()) {
  require(result.has_value(), where);
  return detail::take(result);
}

/// Returns a node directory in TMPDIR, which holds all files that the harnesses write.
Node& node() {
  static const struct Scratch {
    Scratch() {
      Context context;
      context.settings.local_dir = path;
      context.settings.report = path / "report";
      context.settings.timeout = 1h;
      context.trust = {geteuid(), geteuid()};
      node = must(Node::open(FileSystem::real(), std::move(context)));
    }
    ~Scratch() { std::filesystem::remove_all(path); }

    std::filesystem::path path = std::filesystem::temp_directory_path() / random_name();
    std::unique_ptr<Node> node;
  } scratch;
  return *scratch.node;
}

File file_of(std::string_view bytes, const std::string& name = "input") {
  File file = must(node().directory().root().open(name, O_RDWR | O_CREAT | O_TRUNC, 0700));
  must(file.write(bytes));
  return file;
}

std::string sealed(const Digest& checksum, std::string_view body = {}) {
  std::string bytes;
  append_digest(bytes, checksum);
  return bytes.append(body);
}

// Records

std::vector<Record> sample_records() {
  return {
      Record::encode({k_namespace, "key", "label", 2s, from_nanoseconds(7), "cpu\tabc\n"}, "value"),
      Record::encode({k_namespace, "packed", {}, {}, {}}, std::string(400, 'x'), {1001, 1002}),
      Record::encode({"other", {}, {}, {}, {}}, {})};
}

void use(const Record& record) {
  require(record.info().key.size() <= k_longest_key);
  topics_in(record.info().notes);
  if (const auto value = record.value()) require(value->size() == record.value_size());
  const Record adopted = must(Record::parse(record.with_owners({7}).bytes(), "adopted"));
  require(adopted.id() == record.id() && adopted.owners() == Owners{7});
}

/// The input is a record without its checksum.
bool run_loose(std::string_view input) {
  const std::string bytes = sealed(digest(input), input);
  const auto parsed = Record::parse(bytes, "input");
  const Digest id = parsed ? parsed->id() : Digest{};
  file_of(bytes, id.hex());
  const LooseEntries loose(node().shared_directory(), ".");
  const auto record = loose.read(id);
  loose.remove(id);
  require(record.has_value() == parsed.has_value());
  if (record) use(*record);
  return record.has_value();
}

Seeds loose_seeds() {
  Seeds seeds;
  for (const Record& record : sample_records()) {
    seeds.push_back(record.bytes().substr(sizeof(Digest)));
  }
  return seeds;
}

// Packs and bundles

/// Makes the checksums of the index and of each record that it names fit, and the slots' ids.
void reseal_pack(std::string& pack) {
  if (pack.size() < layout::k_footer_size) return;
  const auto part = [&](std::size_t at, std::size_t size) {
    return std::string_view(pack).substr(at, size);
  };
  const auto put = [&](std::size_t at, const Digest& value) {
    pack.replace(at, sizeof(Digest), sealed(value));
  };
  const std::size_t footer = pack.size() - layout::k_footer_size;
  const std::size_t table_size =
      ByteReader(part(footer + sizeof(Digest), 4)).number<std::uint32_t>() * layout::k_slot_size;
  if (table_size > footer) return;
  for (std::size_t slot = footer - table_size; slot < footer; slot += layout::k_slot_size) {
    ByteReader fields(part(slot + sizeof(Digest), layout::k_slot_size));
    const auto offset = fields.number<std::uint64_t>();
    const std::size_t size = fields.number<std::uint32_t>();
    if (size < sizeof(Digest) || offset > footer || size > footer - offset) continue;
    put(offset, digest(part(offset + sizeof(Digest), size - sizeof(Digest))));
    if (const auto record = Record::parse(std::string(part(offset, size)), "input")) {
      put(slot, record->id());
    }
  }
  put(footer, digest(part(footer - table_size, table_size)));
}

bool read_pack(std::string_view bytes) {
  const auto pack = Pack::open(file_of(bytes), k_unlimited);
  if (!pack) {
    require(pack.error().kind == ErrorKind::newer);
    return false;
  }
  // No content may look like an I/O error or a deleted file: no merge would ever remove it.
  std::size_t sound = 0;
  const bool whole = must(pack->for_each([&](const Slot& slot, const Record& record) {
    ++sound;
    use(record);
    require(must(read_creation_time(pack->source(), slot)) == record.info().created);
  }));
  best_effort(pack->has_sound_framing());
  is_complete(*pack);
  require(index_of_namespace(*pack, k_namespace).slots().size() <= pack->index().slots().size());

  File output = file_of({}, "output");
  PackWriter writer(output);
  const auto add = [&](std::size_t, const Record& record) {
    return writer.add(record).map([] { return true; });
  };
  require(!must(merge({&*pack, 1}, [](const Digest&) { return true; }, add)).front());
  must(writer.finish());
  const Pack merged = must(Pack::open(std::move(output)));
  require(must(merged.has_sound_framing()) && merged.index().slots().size() == sound);
  return whole;
}

bool run_pack(std::string_view input) {
  std::string resealed(input);
  reseal_pack(resealed);
  if (resealed != input) read_pack(input);
  return read_pack(resealed);
}

Seeds pack_seeds() {
  const File plain = file_of({}, "plain");
  const File bundled = file_of({}, "bundled");
  PackWriter pack(plain);
  BundleWriter bundle(bundled);
  for (const Record& record : sample_records()) {
    must(pack.add(record));
    must(bundle.add(record));
  }
  must(pack.finish());
  must(bundle.finish(true));
  return {must(node().directory().read("plain")), must(node().directory().read("bundled"))};
}

// Journals and usage records

std::vector<Event> sample_events() {
  return {{Event::Kind::hit, "numba-0.61-k1", {}, 2s, {}, digest("a")},
          {Event::Kind::compile, k_namespace, "label", 3s, "a reason", digest("b"), "cpu\tabc\n"},
          {Event::Kind::publish, k_namespace, {}, {}, {}},
          {Event::Kind::problem, {}, {}, {}, "a problem"}};
}

Usage usage_of(const std::vector<Event>& events) {
  UsageCollector collector;
  for (const Event& event : events) collector.add(event);
  return collector.finish(from_nanoseconds(1), from_nanoseconds(2));
}

bool run_journal(std::string_view input) {
  must(node().directory().write(node_path::journal("1-dead"), input));
  std::vector<Event> events;
  node().journal().collect({}, [&](const Event& event) { events.push_back(event); });
  to_text(json_of(RunSummary::of(events), 0));
  ReportFile(FileSystem::real(), node().context()).write(events, 0, false);
  must(Usage::decode(usage_of(events).encode(), "made from a journal"));
  return !events.empty();
}

Seeds journal_seeds() {
  const Run run = Run::begin({});
  Journal journal(node().directory(), node().locks(), run);
  journal.start(run, Journal::Precision::exact);
  for (const Event& event : sample_events()) journal.add(event);
  journal.close();
  const std::string name = node_path::journal(run.id);
  Seeds seeds{must(node().directory().read(name))};
  must(node().directory().root().remove(name));
  return seeds;
}

/// The input is the record's value.
bool run_usage(std::string_view input) {
  static const Record model = must(Record::parse(Usage{}.encode(), "model"));
  auto usage = Usage::decode(Record::encode(model.info(), input).bytes(), "input");
  if (!usage) return false;
  const Usage again = must(Usage::decode(usage->encode(), "encoded again"));
  require(again.jobs.size() == usage->jobs.size() && again.last_use == usage->last_use);
  usage->merge(again);
  require(again.jobs.size() == usage->jobs.size());
  const double rate = hit_rate(Statistics::of(*usage).totals).value_or(0);
  require(rate >= 0 && rate <= 1);
  return true;
}

Seeds usage_seeds() {
  Usage usage = usage_of(sample_events());
  usage.merge(usage_of(sample_events()));
  return {must(Record::parse(usage.encode(), "seed").and_then(&Record::value))};
}

// Cached listings

/// The input is a CachedListing without its checksum.
bool run_listing(std::string_view input) {
  const auto listing = CachedListing::decode(sealed(digest_of_parts({"2", input}), input));
  if (!listing) return false;
  const std::string encoded = listing->encode();
  const auto again = CachedListing::decode(encoded);
  require(again && again->encode() == encoded);
  for (const KnownPack& pack : listing->packs) {
    require(
        (pack.index_file() + pack.ref.name() + to_file_name(pack.ref.namespace_name())).find('/') ==
        std::string::npos);
  }
  return true;
}

Seeds listing_seeds() {
  const KnownPack pack{{"0/space/a.pack", 100, from_nanoseconds(5), 1001, 1002}, true, false};
  const CachedListing listing{from_nanoseconds(9), 30s, "job 0", true, {pack, {}}};
  return {listing.encode().substr(sizeof(Digest))};
}

// Settings

/// The input is a settings file, and then NAME=VALUE variables, each after a zero byte.
bool run_settings(std::string_view input) {
  const std::string_view text = input.substr(0, input.find('\0'));
  Environment environment{{{"JITSTASH_CONFIG", file_of(text).path()}}, "/work"};
  for (const auto& entry : split(input.substr(text.size()), '\0')) {
    const auto equals = entry.find('=');
    environment.variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  best_effort(portable_settings(environment, {}));
  const auto settings = load_settings(FileSystem::real(), environment, {});
  if (!settings) {
    const Error& error = settings.error();
    require(error.kind == ErrorKind::invalid && !error.subject.empty() && !error.cause.empty());
    return false;
  }
  require(!settings->tiers.empty() && settings->timeout >= 0s);
  for (const auto& tier : settings->tiers) require(tier.starts_with('/'));
  best_effort(check_stage_setting(*settings));
  const std::string name = environment.get("STAGED");
  for (const Declaration& declaration : settings->frameworks) {
    require(to_file_name(declaration.name) == declaration.name);
    if (!is_finished(declaration, name)) continue;
    require(std::filesystem::path("/in/" + name).lexically_normal().string() == "/in/" + name);
  }
  return true;
}

Seeds settings_seeds() {
  return {"\xef\xbb\xbfpath = ['~/a', '$S/b', 'c']\r\nwrite = \"${S}/w\"\ntimeout = 2.5\n"
          "trust = ['user:0', 'group:0', 'path:d', 'everyone']\ncreate = 'group:0'\n"
          "max_size = '1.5 GiB'\nmemory_limit = '25%'\nmax_handles = 9\nstage = 'pocl'\n"
          "\0HOME=/home\0S=/s"s,
          "[framework.tool]\nvariable = 'TOOL'\nfiles = ['*/{1}.so', '.*/[a-z]?']\n"
          "depends_on = ['cpu', '$A', 'file:/a']\nmodules = 'a.b'\nin_place = true\n"
          "set = { A = 1 }\noff = { B = '0' }\n\0STAGED=a/a.so"s,
          "\0JITSTASH_PATH= '/a::b/' \0JITSTASH_CACHE=All\0JITSTASH_SHARE=read"
          "\0JITSTASH_LOCAL_DIR=$$x\0JITSTASH_LOCAL_MAX_SIZE=unlimited\0JITSTASH_ON_MISS=warn"
          "\0JITSTASH_TIMEOUT=3 s\0JITSTASH_REPORT=r%r\0JITSTASH_TRUST=User: root, path:~"s};
}

// Programs

bool run_elf(std::string_view input) {
  const auto names = linked_libraries(FileSystem::real(), {}, file_of(input).path());
  for (const auto& name : names) require(name.find_first_of("/\0"s) == std::string::npos);
  return !names.empty();
}

Seeds elf_seeds() {
  struct Program {
    Elf64_Ehdr header;
    std::array<Elf64_Phdr, 2> segments;
    std::array<Elf64_Dyn, 2> tags;
    std::array<char, 16> strings;
  } program{};
  constexpr Elf64_Addr k_base = 0x1000;
  std::ranges::copy(std::string_view(ELFMAG), program.header.e_ident);
  program.header.e_ident[EI_CLASS] = ELFCLASS64;
  program.header.e_phoff = offsetof(Program, segments);
  program.header.e_phnum = 2;
  program.segments = {{{PT_LOAD, 0, 0, k_base, 0, sizeof(Program), 0, 0},
                       {PT_DYNAMIC, 0, offsetof(Program, tags), 0, 0, sizeof(program.tags), 0, 0}}};
  program.tags = {{{DT_STRTAB, {k_base + offsetof(Program, strings)}}, {DT_NEEDED, {0}}}};
  program.strings = {"/lib/libm.so"};
  return {std::string(reinterpret_cast<const char*>(&program), sizeof(program))};
}

} // namespace

std::span<const Target> targets() {
  static constexpr std::array<Target, 7> k_targets{{{"pack", run_pack, pack_seeds},
                                                    {"loose", run_loose, loose_seeds},
                                                    {"usage", run_usage, usage_seeds},
                                                    {"journal", run_journal, journal_seeds},
                                                    {"snapshot", run_listing, listing_seeds},
                                                    {"settings", run_settings, settings_seeds},
                                                    {"elf", run_elf, elf_seeds}}};
  return k_targets;
}

} // namespace jitstash::fuzz
