// The module jitstash._core converts arguments and forwards them; _core.pyi documents its
// functions. It uses the limited API of CPython 3.10, so that one file serves every later version
// too.

#include "conversion.h"
#include "import_functions.h"

#include "api/handle.h"
#include "inspect/pytools_data.h"
#include "os/group_file.h"
#include "os/machine.h"
#include "upkeep/broadcast.h"
#include "util/text.h"
#include "util/threads.h"

#include <array>
#include <stdexcept>

namespace jitstash {
namespace {

constexpr const char* k_handle = "jitstash.Handle";

PyObject* to_dict(const Variables& variables) {
  PyObject* dict = PyDict_New();
  for (const auto& [name, value] : variables) {
    PyObject* text = dict == nullptr ? nullptr : PyUnicode_DecodeFSDefault(value.c_str());
    if (text == nullptr || PyDict_SetItemString(dict, name.c_str(), text) != 0) Py_CLEAR(dict);
    Py_DecRef(text);
  }
  return dict;
}

PyObject* open(PyObject* arguments) {
  Bytes name;
  parse(arguments, "y#", &name.data, &name.size);
  // This keeps the GIL, since it reads the environment, which another Python thread could be
  // changing.
  return wrap(Handle(name.view()), k_handle);
}

template <auto Method> PyObject* get_and_copy(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  parse(arguments, "Oy#", &capsule, &key.data, &key.size);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  std::optional<Value> value;
  without_gil([&](const auto&) { value = (handle.*Method)(key.view()); });
  PyObject* bytes = copy_if_it_fits(value);
  return bytes != nullptr ? bytes : none();
}

/// Decompresses straight into the result, which spares a small hit a sixth of its time.
PyObject* get(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  parse(arguments, "Oy#", &capsule, &key.data, &key.size);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  std::optional<StoredValue> value;
  without_gil([&](const auto&) { value = handle.get_stored(key.view()); });
  PyObject* bytes =
      value ? PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(value->size())) : nullptr;
  if (bytes == nullptr) {
    PyErr_Clear(); // A value that there is no memory for is a miss.
    return none();
  }
  if (value->copy_to(PyBytes_AsString(bytes))) return bytes;
  Py_DecRef(bytes);
  return get_and_copy<&Handle::get>(arguments);
}

PyObject* is_agreed(PyObject* arguments) {
  PyObject* capsule = nullptr;
  parse(arguments, "O", &capsule);
  return PyBool_FromLong(unwrap<Handle>(capsule, k_handle).is_agreed() ? 1 : 0);
}

template <Counting When> PyObject* get_or_lock(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  parse(arguments, "Oy#", &capsule, &key.data, &key.size);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  Lookup lookup;
  without_gil(
      [&](const auto& interrupted) { lookup = handle.get_or_lock(key.view(), interrupted, When); });
  PyObject* value = copy_if_it_fits(lookup.value);
  return value != nullptr ? value : wrap(std::move(lookup.lock), k_key_lock);
}

PyObject* contains(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  parse(arguments, "Oy#", &capsule, &key.data, &key.size);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  bool found = false;
  without_gil([&](const auto&) { found = handle.contains(key.view()); });
  return PyBool_FromLong(found ? 1 : 0);
}

PyObject* count_hit(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  parse(arguments, "Oy#", &capsule, &key.data, &key.size);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  without_gil([&](const auto&) { handle.count_hit(key.view()); });
  return none();
}

PyObject* note_unmarked(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes label;
  double seconds = 0;
  parse(arguments, "Oy#d", &capsule, &label.data, &label.size, &seconds);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  without_gil([&](const auto&) { handle.note_unmarked(label.view(), from_seconds(seconds)); });
  return none();
}

PyObject* unlock(PyObject* arguments) {
  PyObject* capsule = nullptr;
  parse(arguments, "O", &capsule);
  unwrap<KeyLock>(capsule, k_key_lock).reset();
  return none();
}

Reach reach_named(std::string_view name) {
  if (name == "tiers") return Reach::tiers;
  if (name == "owner") return Reach::owner;
  if (name == "node") return Reach::node;
  throw std::invalid_argument("the reach must be tiers, owner or node");
}

PyObject* put(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  Bytes value;
  Bytes label;
  Bytes notes;
  double seconds = 0;
  const char* reach = nullptr;
  int was_computed = 0;
  parse(arguments, "Oy#y#y#y#dsp", &capsule, &key.data, &key.size, &value.data, &value.size,
        &label.data, &label.size, &notes.data, &notes.size, &seconds, &reach, &was_computed);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  without_gil([&](const auto&) {
    handle.put({key.view(), value.view(), label.view(), notes.view(), from_seconds(seconds)},
               reach_named(reach), was_computed != 0 ? IfTooLarge::decline : IfTooLarge::raise);
  });
  return none();
}

PyObject* decline(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Bytes key;
  Bytes reason;
  Bytes label;
  double seconds = 0;
  parse(arguments, "Oy#y#y#d", &capsule, &key.data, &key.size, &reason.data, &reason.size,
        &label.data, &label.size, &seconds);
  const auto& handle = unwrap<Handle>(capsule, k_handle);
  without_gil([&](const auto&) {
    handle.decline(key.view(), reason.view(), label.view(), from_seconds(seconds));
  });
  return none();
}

PyObject* settings_as_variables(PyObject* arguments) {
  Flags flags;
  for (Py_ssize_t i = 0; i < PyTuple_Size(arguments); ++i) {
    const char* key = nullptr;
    const char* value = nullptr;
    parse(PyTuple_GetItem(arguments, i), "sy", &key, &value);
    flags.emplace(key, value);
  }
  FileSystem& file_system = FileSystem::real();
  const Environment environment = Environment::of_job();
  const auto variables =
      load_settings(file_system, environment, Install::of_library(file_system), flags)
          .and_then([&](const Settings&) { return portable_settings(environment, flags); });
  if (!variables) throw std::invalid_argument(variables.error().message());
  return to_dict(*variables);
}

PyObject* node_variables(PyObject* /*arguments*/) {
  const Stage* stage = current_session().stage();
  return to_dict(stage != nullptr ? stage->variables(Environment::current()) : Variables{});
}

template <class Fill> PyObject* fill_with(const Fill& fill) {
  const Stage* stage = current_session().stage();
  const Environment environment = Environment::current();
  Variables variables;
  if (stage != nullptr) without_gil([&](const auto&) { variables = fill(*stage, environment); });
  return to_dict(variables);
}

PyObject* stage(PyObject* arguments) {
  const char* name = nullptr;
  const char* variant = nullptr;
  parse(arguments, "ss", &name, &variant);
  return fill_with([&](const Stage& all, const auto& now) { return all.fill(name, variant, now); });
}

PyObject* stage_for_module(PyObject* arguments) {
  const char* name = nullptr;
  parse(arguments, "s", &name);
  return fill_with(
      [&](const Stage& all, const auto& now) { return all.fill_for_module(name, now); });
}

PyObject* restore_directories(PyObject* /*arguments*/) {
  if (const Stage* stage = current_session().stage()) stage->restore();
  return none();
}

PyObject* remember_environment(PyObject* /*arguments*/) {
  Environment::remember();
  return none();
}

PyObject* cache_mode(PyObject* /*arguments*/) {
  constexpr std::array k_names{"marked", "all", "none"};
  const Node* node = current_session().node();
  const CacheMode mode = node != nullptr ? node->settings().cache : CacheMode::none;
  return PyUnicode_FromString(k_names.at(static_cast<std::size_t>(mode)));
}

/// Returns the node, if the settings let it use tiers.
Node* node_with_tiers() {
  Node* node = current_session().node();
  return node != nullptr && !node->tiers().empty() ? node : nullptr;
}

/// Runs one step of a preload without the GIL, and raises its error.
template <class Step> PyObject* broadcast_step(const Step& step) {
  Node* node = node_with_tiers();
  if (node == nullptr) return none();
  without_gil([&](const auto&) {
    if (const auto done = step(*node); !done) throw std::runtime_error(done.error().message());
  });
  return none();
}

PyObject* broadcast_place(PyObject* /*arguments*/) {
  Node* node = node_with_tiers();
  const auto broadcast = node != nullptr ? node->broadcast().get() : nullptr;
  return Py_BuildValue(
      "NO",
      PyUnicode_DecodeFSDefault(node != nullptr ? node->directory().root().path().c_str() : ""),
      broadcast && broadcast->is_confirmed() ? Py_True : Py_False);
}

PyObject* write_broadcast(PyObject* arguments) {
  const char* path = nullptr;
  parse(arguments, "y", &path);
  return broadcast_step([&](Node& node) {
    return write_broadcast_pack(FileSystem::real(), node.settings(), node.context().trust, path);
  });
}

PyObject* adopt_broadcast(PyObject* arguments) {
  const char* name = nullptr;
  parse(arguments, "s", &name);
  return broadcast_step([&](Node& node) { return node.adopt_broadcast(name); });
}

PyObject* count_allocated_nodes(PyObject* /*arguments*/) {
  const Job job = Job::detect(Environment::of_job());
  int nodes = 0;
  without_gil([&](const auto&) {
    const auto count = [job] { return Result<int>(job.count_allocated_nodes(FileSystem::real())); };
    const Deadline deadline = deadline_in(Settings().timeout);
    nodes = AbandonableTask<int>(job.host_file, count).await(deadline).value_or(0);
  });
  return PyLong_FromLong(nodes);
}

PyObject* reload_broadcast(PyObject* arguments) {
  int agreed = 0;
  int nodes = 0;
  parse(arguments, "pi", &agreed, &nodes);
  std::string identity;
  if (Node* node = node_with_tiers()) {
    without_gil([&](const auto&) {
      const bool is_recorded = node->broadcast().reload(agreed != 0, nodes);
      if (const auto pack = node->broadcast().get(); pack && is_recorded)
        identity = pack->identity();
    });
  }
  return to_bytes(identity);
}

PyObject* discard_broadcast(PyObject* /*arguments*/) {
  return broadcast_step([](Node& node) {
    BroadcastPack::discard(node.directory(), node.context().job);
    node.broadcast().reload(false, 0);
    return Result<void>();
  });
}

PyObject* pytools_data(PyObject* /*arguments*/) {
  Node* node = current_session().node();
  if (node == nullptr) throw std::runtime_error("there is no usable node directory");
  const auto entries = read_pytools_data(*node);
  if (!entries) throw std::runtime_error(entries.error().message());
  PyObject* list = PyList_New(0);
  for (const auto& [key, value] : *entries) {
    PyObject* pair =
        list == nullptr ? nullptr : Py_BuildValue("NN", to_bytes(key), to_bytes(value));
    if (pair == nullptr || PyList_Append(list, pair) != 0) Py_CLEAR(list);
    Py_DecRef(pair);
  }
  return list;
}

PyObject* is_in_node_directory(PyObject* arguments) {
  const char* path = nullptr;
  parse(arguments, "y", &path);
  return PyBool_FromLong(NodeDirectory::lies_in_one(path) ? 1 : 0);
}

PyObject* warn(PyObject* arguments) {
  const char* topic = nullptr;
  Bytes message;
  int hides_compiles = 0;
  parse(arguments, "sy#p", &topic, &message.data, &message.size, &hides_compiles);
  Session::warn(topic, std::string(message.view()), hides_compiles != 0);
  return none();
}

PyObject* report_so_far(PyObject* arguments) {
  Bytes memory;
  parse(arguments, "y#", &memory.data, &memory.size);
  ByteReader in(memory.view());
  return to_bytes(to_text(Session::report_so_far(MemoryReport::decode(in))));
}

PyObject* memory_directory(PyObject* /*arguments*/) {
  return to_bytes(Session::memory_directory());
}

PyObject* install_prefix(PyObject* /*arguments*/) {
  return to_bytes(Install::of_library(FileSystem::real()).prefix);
}

PyObject* finish(PyObject* /*arguments*/) {
  without_gil([](const auto&) { Session::finish_all(); });
  return none();
}

constinit std::array g_methods{
    method<open>("open"),
    method<get>("get"),
    method<get_and_copy<&Handle::get_agreed>>("get_agreed"),
    method<is_agreed>("is_agreed"),
    method<get_or_lock<Counting::at_once>>("get_or_lock"),
    method<get_or_lock<Counting::deferred>>("peek_or_lock"),
    method<contains>("contains"),
    method<count_hit>("count_hit"),
    method<note_unmarked>("note_unmarked"),
    method<unlock>("unlock"),
    method<put>("put"),
    method<decline>("decline"),
    method<settings_as_variables>("settings_as_variables"),
    method<node_variables>("node_variables"),
    method<stage>("stage"),
    method<stage_for_module>("stage_for_module"),
    method<restore_directories>("restore_directories"),
    method<remember_environment>("remember_environment"),
    method<cache_mode>("cache_mode"),
    method<broadcast_place>("broadcast_place"),
    method<write_broadcast>("write_broadcast"),
    method<adopt_broadcast>("adopt_broadcast"),
    method<count_allocated_nodes>("count_allocated_nodes"),
    method<reload_broadcast>("reload_broadcast"),
    method<discard_broadcast>("discard_broadcast"),
    method<pytools_data>("pytools_data"),
    method<is_in_node_directory>("is_in_node_directory"),
    method<warn>("warn"),
    method<report_so_far>("report_so_far"),
    method<memory_directory>("memory_directory"),
    method<install_prefix>("install_prefix"),
    method<finish>("finish"),
    PyMethodDef{},
};

PyModuleDef g_module{
    PyModuleDef_HEAD_INIT,
    "jitstash._core",
    nullptr,
    -1,
    g_methods.data(),
    nullptr,
    nullptr,
    nullptr,
    nullptr,
};

} // namespace
} // namespace jitstash

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): CPython's choice.
PyMODINIT_FUNC PyInit__core() {
  // This process may never have a memory cache itself. If its workers do, they find this empty
  // file, and what they share then outlives them.
  [[maybe_unused]] static const int group_file = jitstash::create_group_file();
  PyObject* module = PyModule_Create(&jitstash::g_module);
  if (module != nullptr && PyModule_AddFunctions(module, jitstash::import_functions()) != 0) {
    Py_CLEAR(module);
  }
#ifdef Py_GIL_DISABLED
  // The module has no state of its own, and the core is thread-safe.
  if (module != nullptr) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  for (const auto& [name, value] :
       jitstash::Variables{{"version", JITSTASH_VERSION},
                           {"cpu_identity", jitstash::cpu_identity()},
                           {"libc_identity", jitstash::libc_identity()}}) {
    if (module != nullptr && PyModule_AddStringConstant(module, name.c_str(), value.c_str()) != 0) {
      Py_CLEAR(module);
    }
  }
  return module;
}
