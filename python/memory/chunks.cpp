// These functions convert arguments for memory::SharedChunks; _memory.pyi documents them. The GIL
// is their lock within the process.

#include "chunks.h"

#include "charge.h"
#include "mapping.h"
#include "reference.h"

namespace jitstash::python {
namespace {

using memory::SharedChunks;

constexpr const char* k_chunk_handle = "jitstash.ChunkHandle";

struct Handle {
  memory::ChunkHandle shared;
  MemoryCounters::Row* row = nullptr;

  void set_limit(std::uint64_t limit) {
    row->change_limit(std::exchange(shared.account.limit, limit), limit);
  }
};

/// These three are converters for PyArg_ParseTuple().
int to_handle(PyObject* capsule, Handle** handle) {
  *handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, k_chunk_handle));
  return *handle != nullptr ? 1 : 0;
}

int to_view(PyObject* bytes, std::string_view* view) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  if (PyBytes_AsStringAndSize(bytes, &data, &size) != 0) return 0;
  *view = {data, static_cast<std::size_t>(size)};
  return 1;
}

int to_limit(PyObject* number, std::uint64_t* limit) {
  *limit = to_byte_count(number, "the limit");
  return *limit != k_failed ? 1 : 0;
}

memory::Identity identity_in(std::string_view bytes) {
  memory::Identity identity{};
  bytes.copy(identity.data(), identity.size());
  return identity;
}

PyObject* new_bytes(std::string_view text) {
  return PyBytes_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
}

PyObject* chunk_group(memory::Budget& budget, PyObject* /*arguments*/) {
  return PyLong_FromUnsignedLongLong(budget.chunks().group());
}

PyObject* open_chunks(memory::Budget& budget, PyObject* arguments) {
  std::string_view title;
  std::string_view identity;
  unsigned long long volume = 0;
  long long opened = 0;
  std::uint64_t limit = 0;
  int opener = 0;
  if (PyArg_ParseTuple(arguments, "KO&O&LO&i", &volume, to_view, &title, to_view, &identity,
                       &opened, to_limit, &limit, &opener) == 0) {
    return nullptr;
  }
  auto handle = std::make_unique<Handle>();
  handle->row = &budget.counters().row(title);
  handle->row->use.is_shared = 1;
  handle->shared = {volume, {identity_in(identity), opened, 0, 0, opener, {}, {}}};
  handle->shared.account.title.assign(handle->row->title());
  PyObject* capsule = PyCapsule_New(handle.get(), k_chunk_handle, [](PyObject* self) {
    const std::unique_ptr<Handle> owned(
        static_cast<Handle*>(PyCapsule_GetPointer(self, k_chunk_handle)));
    owned->set_limit(0);
  });
  if (capsule != nullptr) handle.release()->set_limit(limit);
  return capsule;
}

PyObject* chunk_settings(memory::Budget& /*budget*/, PyObject* arguments) {
  Handle* handle = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", to_handle, &handle) == 0) return nullptr;
  const memory::AccountFacts& account = handle->shared.account;
  return Py_BuildValue("LK", static_cast<long long>(account.opened),
                       static_cast<unsigned long long>(account.limit));
}

PyObject* resize_chunks(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  std::uint64_t limit = 0;
  if (PyArg_ParseTuple(arguments, "O&O&", to_handle, &handle, to_limit, &limit) == 0)
    return nullptr;
  // A cache that was off has nothing from before.
  if (handle->shared.account.limit == 0) handle->shared.account.opened = SharedChunks::now();
  handle->set_limit(limit);
  budget.chunks().resize_account(handle->shared);
  budget.note_fewer_chunks();
  Py_RETURN_NONE;
}

PyObject* join_pool(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  std::uint64_t limit = 0;
  int is_new = 0;
  if (PyArg_ParseTuple(arguments, "O&O&p", to_handle, &handle, to_limit, &limit, &is_new) == 0)
    return nullptr;
  memory::ChunkHandle joined = handle->shared;
  joined.account.limit = limit;
  const memory::Instant first_opened = budget.chunks().join_account(joined);
  if (is_new != 0) handle->shared.account.opened = first_opened;
  handle->set_limit(joined.account.limit);
  budget.note_fewer_chunks();
  Py_RETURN_NONE;
}

PyObject* clear_chunks(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  int closes = 0;
  if (PyArg_ParseTuple(arguments, "O&p", to_handle, &handle, &closes) == 0) return nullptr;
  handle->shared.account.opened = SharedChunks::now();
  budget.chunks().clear_account(handle->shared, closes != 0);
  budget.note_fewer_chunks();
  Py_RETURN_NONE;
}

template <bool Reads> PyObject* get_chunk(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  std::string_view variant;
  std::string_view key;
  if (PyArg_ParseTuple(arguments, "O&O&O&", to_handle, &handle, to_view, &variant, to_view, &key) ==
      0)
    return nullptr;
  const memory::Identity identity = identity_in(variant);
  const memory::Identity* wanted = variant.empty() ? nullptr : &identity;
  if (!Reads) return PyBool_FromLong(budget.chunks().get(handle->shared, wanted, key, {}) ? 1 : 0);

  Reference form;
  Reference content;
  long long read_began = 0;
  const bool is_hit = budget.chunks().get(
      handle->shared, wanted, key, [&](const memory::ChunkFacts& chunk) -> char* {
        const bool is_array = chunk.form.view().starts_with("array");
        if (chunk.variant != handle->shared.own_variant()) read_began = chunk.read_began;
        form.reset(new_bytes(chunk.form.view()));
        content.reset((is_array ? PyByteArray_FromStringAndSize : PyBytes_FromStringAndSize)(
            nullptr, static_cast<Py_ssize_t>(chunk.size)));
        if (form && content)
          return (is_array ? PyByteArray_AsString : PyBytes_AsString)(content.get());
        PyErr_Clear();
        return nullptr;
      });
  ++(is_hit ? handle->row->use.hits : handle->row->use.misses);
  return is_hit ? Py_BuildValue("OOL", form.get(), content.get(), read_began) : Py_NewRef(Py_None);
}

PyObject* put_chunk(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  std::string_view variant;
  std::string_view key;
  std::string_view form;
  std::string_view content;
  long long read_began = 0;
  long long valid_at = 0;
  if (PyArg_ParseTuple(arguments, "O&O&O&O&O&LL", to_handle, &handle, to_view, &variant, to_view,
                       &key, to_view, &form, to_view, &content, &read_began, &valid_at) == 0) {
    return nullptr;
  }
  memory::ChunkFacts facts{};
  facts.variant = variant.empty() ? handle->shared.own_variant() : identity_in(variant);
  facts.read_began = read_began;
  facts.key.assign(key);
  facts.form.assign(form);
  if (facts.key.view() != key || facts.form.view() != form) Py_RETURN_NONE;
  Garbage garbage;
  if (content.size() < std::min(handle->shared.account.limit, budget.limit()))
    budget.make_room_for_chunk(content.size(), garbage);
  garbage.drop();
  memory::return_freed_memory(garbage);
  budget.chunks().put(handle->shared, facts, content, valid_at);
  budget.note_more_chunks();
  Py_RETURN_NONE;
}

PyObject* outdate_chunks(memory::Budget& budget, PyObject* arguments) {
  unsigned long long volume = 0;
  PyObject* list = nullptr;
  long long since = 0;
  if (PyArg_ParseTuple(arguments, "KO!L", &volume, &PyList_Type, &list, &since) == 0)
    return nullptr;
  std::vector<std::string_view> keys(static_cast<std::size_t>(PyList_Size(list)));
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (to_view(PyList_GetItem(list, static_cast<Py_ssize_t>(i)), &keys[i]) == 0) return nullptr;
  }
  const auto [time, undisturbed] = budget.chunks().outdate(volume, keys, since);
  budget.note_fewer_chunks();
  return Py_BuildValue("LO", static_cast<long long>(time), undisturbed ? Py_True : Py_False);
}

PyObject* chunk_holdings(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", to_handle, &handle) == 0) return nullptr;
  const auto [bytes, count] = budget.chunks().holdings(handle->shared);
  return Py_BuildValue("KK", static_cast<unsigned long long>(bytes),
                       static_cast<unsigned long long>(count));
}

PyObject* chunk_keys(memory::Budget& budget, PyObject* arguments) {
  Handle* handle = nullptr;
  if (PyArg_ParseTuple(arguments, "O&", to_handle, &handle) == 0) return nullptr;
  Reference list(PyList_New(0));
  for (const auto& key : budget.chunks().keys(handle->shared)) {
    const Reference bytes(list ? new_bytes(key) : nullptr);
    if (!bytes || PyList_Append(list.get(), bytes.get()) != 0) return nullptr;
  }
  return list.release();
}

template <PyObject* (*Body)(memory::Budget&, PyObject*)>
constexpr PyMethodDef with_budget(const char* name) {
  const PyCFunction call = [](PyObject*, PyObject* arguments) {
    memory::Budget* budget = open_budget();
    return budget != nullptr ? Body(*budget, arguments) : nullptr;
  };
  return {name, call, METH_VARARGS, nullptr};
}

constinit std::array g_chunk_functions{
    with_budget<chunk_group>("chunk_group"),
    with_budget<open_chunks>("open_chunks"),
    with_budget<chunk_settings>("chunk_settings"),
    with_budget<resize_chunks>("resize_chunks"),
    with_budget<join_pool>("join_pool"),
    with_budget<clear_chunks>("clear_chunks"),
    with_budget<get_chunk<true>>("get_chunk"),
    with_budget<get_chunk<false>>("has_chunk"),
    with_budget<put_chunk>("put_chunk"),
    with_budget<outdate_chunks>("outdate_chunks"),
    with_budget<chunk_holdings>("chunk_holdings"),
    with_budget<chunk_keys>("chunk_keys"),
    PyMethodDef{},
};

} // namespace

PyMethodDef* chunk_functions() { return g_chunk_functions.data(); }

} // namespace jitstash::python
