// This is jitstash._memory, which _memory.pyi documents. It uses CPython 3.10's limited API.

#include "charge.h"
#include "chunks.h"
#include "mapping.h"
#include "memory/setup.h"
#include "reference.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <utility>

namespace jitstash::python {
namespace {

memory::Budget* g_budget = nullptr; // It is never destroyed, since caches can outlive the module.

/// Other hooks of a fork can release the GIL, so two threads can be forking at once.
constinit thread_local std::optional<memory::SharedClaims::ClaimRow> g_row_of_child;

/// Runs `shrink`, and returns the memory that it frees to the system, for other processes to use.
template <class Shrink> void give_up_memory(const Shrink& shrink) {
  Garbage garbage;
  shrink(garbage);
  garbage.drop();
  memory::return_freed_memory(garbage);
}

void shrink_with_gil() {
  // The thread outlives the interpreter if it was busy when asked to stop.
  if (Py_IsInitialized() == 0) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  give_up_memory([](Garbage& garbage) { g_budget->shrink_to_share(garbage); });
  PyGILState_Release(state);
}

/// On failure it sets an exception and returns nothing.
std::optional<memory::Limits> load_limits(std::string_view memory_limit = {}) {
  if (memory_limit.empty()) return memory::Limits::load_or_default();
  const auto limits = memory::Limits::load(memory_limit);
  if (limits) return *limits;
  const Reference message(PyUnicode_DecodeFSDefault(limits.error().message().c_str()));
  if (message) PyErr_SetObject(PyExc_ValueError, message.get());
  return std::nullopt;
}

PyObject* read_settings(PyObject* /*module*/, PyObject* text) {
  const char* memory_limit = PyBytes_AsString(text);
  const auto limits = memory_limit != nullptr ? load_limits(memory_limit) : std::nullopt;
  if (!limits) return nullptr;
  return Py_BuildValue("Kn", static_cast<unsigned long long>(limits->bytes),
                       static_cast<Py_ssize_t>(limits->handles));
}

PyObject* set_budget(PyObject* /*module*/, PyObject* number) {
  const auto bytes = to_byte_count(number, "the limit");
  if (bytes == k_failed || open_budget() == nullptr) return nullptr;
  give_up_memory([&](Garbage& garbage) { g_budget->set_limit(bytes, garbage); });
  Py_RETURN_NONE;
}

PyObject* budget(PyObject* /*module*/, PyObject* /*unused*/) {
  return open_budget() != nullptr ? PyLong_FromUnsignedLongLong(g_budget->limit()) : nullptr;
}

PyObject* usage(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyLong_FromUnsignedLongLong(g_budget != nullptr ? g_budget->usage_with_chunks() : 0);
}

PyObject* share_counters(PyObject* /*module*/, PyObject* text) {
  const char* prefix = PyBytes_AsString(text);
  if (prefix == nullptr || open_budget() == nullptr) return nullptr;
  g_budget->counters().share(prefix);
  Py_RETURN_NONE;
}

PyObject* encoded_report(PyObject* /*module*/, PyObject* /*unused*/) {
  std::string bytes;
  (g_budget != nullptr ? g_budget->counters().report() : MemoryReport{}).encode(bytes);
  return PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size()));
}

void before_fork() {
  give_up_memory([](Garbage& garbage) {
    const auto row = g_budget->before_fork(garbage);
    garbage.drop(); // This comes first, since a __del__ could fork too.
    g_row_of_child = row;
  });
}

void after_fork_in_parent() {
  if (const auto row = std::exchange(g_row_of_child, {})) memory::SharedClaims::hand_over(*row);
  const auto watch = [](void*) {
    g_budget->watch();
    return 0;
  };
  // From 3.13, os.fork() counts the threads after this hook, and warns of ours. So wait until it
  // has returned, which only the main thread can.
  const bool is_main_thread = syscall(SYS_gettid) == getpid();
  if (!is_main_thread || Py_AddPendingCall(watch, nullptr) != 0) watch(nullptr);
}

void after_fork_in_child() {
  const auto row = std::exchange(g_row_of_child, {});
  give_up_memory([&](Garbage& garbage) { g_budget->after_fork_in_child(row, garbage); });
}

void stop_watching() { g_budget->stop_watching(); }
void save_counters() { g_budget->counters().save(); }

template <void (*Hook)()> constexpr PyMethodDef hook(const char* name) {
  const PyCFunction call = [](PyObject*, PyObject*) {
    if (g_budget != nullptr) Hook();
    Py_RETURN_NONE;
  };
  return {name, call, METH_NOARGS, nullptr};
}

constinit std::array g_functions{
    PyMethodDef{"read_settings", read_settings, METH_O, nullptr},
    PyMethodDef{"set_budget", set_budget, METH_O, nullptr},
    PyMethodDef{"budget", budget, METH_NOARGS, nullptr},
    PyMethodDef{"usage", usage, METH_NOARGS, nullptr},
    PyMethodDef{"share_counters", share_counters, METH_O, nullptr},
    PyMethodDef{"encoded_report", encoded_report, METH_NOARGS, nullptr},
    hook<save_counters>("save_counters"),
    hook<before_fork>("before_fork"),
    hook<after_fork_in_parent>("after_fork_in_parent"),
    hook<after_fork_in_child>("after_fork_in_child"),
    hook<stop_watching>("stop_watching"),
    PyMethodDef{},
};

PyModuleDef g_memory_module{
    PyModuleDef_HEAD_INIT,
    "jitstash._memory",
    nullptr,
    -1,
    g_functions.data(),
    nullptr,
    nullptr,
    nullptr,
    nullptr,
};

} // namespace

memory::Budget* open_budget() {
  if (g_budget != nullptr) return g_budget;
  const auto limits = load_limits();
  if (!limits) return nullptr;
  g_budget = new memory::Budget(memory::join_worker_group(limits->bytes), shrink_with_gil);
  Py_AtExit([] { g_budget->leave(); });
  return g_budget;
}

} // namespace jitstash::python

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): CPython's choice.
PyMODINIT_FUNC PyInit__memory() {
  using namespace jitstash::python;
  Reference module(prepare_charges() ? PyModule_Create(&g_memory_module) : nullptr);
  const Reference type(module ? make_mapping_type() : nullptr);
  if (!type || PyModule_AddObjectRef(module.get(), "Mapping", type.get()) != 0) return nullptr;
  return PyModule_AddFunctions(module.get(), chunk_functions()) == 0 ? module.release() : nullptr;
}
