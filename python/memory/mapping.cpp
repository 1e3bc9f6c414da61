// The GIL is the lock. Between finding an entry and using it, no Python code may run.

#include "mapping.h"

#include "charge.h"
#include "memory/store.h"
#include "reference.h"

#include <array>
#include <memory>

namespace jitstash::python {
namespace {

/// A key whose __eq__ adds another key with its hash at each call would keep a search going for
/// ever.
constexpr std::size_t k_most_new_rivals = 1000;

struct Pair : memory::Entry {
  PyObject* key = nullptr;
  PyObject* value = nullptr;
};

struct Mapping {
  PyObject head;
  memory::Store store;
  PyObject* getsizeof;
  std::uint64_t hits;
  std::uint64_t misses;
};

void* g_spare_pair = nullptr; // In a full cache, each set frees one and needs one.

Mapping& as_mapping(PyObject* self) { return *reinterpret_cast<Mapping*>(self); }

/// Looks for a key. Comparing keys can run code that changes the cache, and so can dropping one, so
/// the search keeps those that it compared for as long as its result is in use.
class Search {
public:
  Search(const memory::Store& store, PyObject* key) : m_store(store), m_key(key) {
    const Py_hash_t of_key = PyObject_Hash(key);
    failed = of_key == -1;
    if (failed) return;
    hash = store.mix(static_cast<std::uint64_t>(of_key));
    for (auto* entry = store.bucket(hash); entry != nullptr; entry = entry->next) {
      if (entry->hash != hash) continue;
      found = static_cast<Pair*>(entry);
      if (found->key != key && !is_plainly_equal(found->key, key)) compare_with_care();
      return;
    }
  }

  std::uint64_t hash = 0;
  Pair* found = nullptr;
  bool failed = false; ///< An exception is set.

private:
  /// It also returns false if only the keys' __eq__ could tell.
  static bool is_plainly_equal(PyObject* left, PyObject* right) {
    if (Py_TYPE(left) != Py_TYPE(right)) return false;
    if (PyUnicode_CheckExact(left)) return PyUnicode_Compare(left, right) == 0;
    if (PyLong_CheckExact(left) || PyBytes_CheckExact(left)) {
      return PyObject_RichCompareBool(left, right, Py_EQ) == 1;
    }
    if (!PyTuple_CheckExact(left) || Py_SIZE(left) != Py_SIZE(right)) return false;
    for (Py_ssize_t i = 0; i < Py_SIZE(left); ++i) {
      PyObject* one = PyTuple_GetItem(left, i);
      PyObject* other = PyTuple_GetItem(right, i);
      if (one != other && (PyTuple_CheckExact(one) || !is_plainly_equal(one, other))) return false;
    }
    return true;
  }

  [[nodiscard]] Pair* holder_of(PyObject* stored_key) const {
    auto* entry = m_store.bucket(hash);
    while (entry != nullptr && static_cast<Pair*>(entry)->key != stored_key) entry = entry->next;
    return static_cast<Pair*>(entry);
  }

  /// Returns the first entry from `entry` on that has the hash, and is not among the first `known`
  /// keys.
  [[nodiscard]] Pair* next_rival(memory::Entry* entry, Py_ssize_t known) const {
    for (; entry != nullptr; entry = entry->next) {
      auto* pair = static_cast<Pair*>(entry);
      bool is_new = pair->hash == hash;
      for (Py_ssize_t i = 0; is_new && i < known; ++i) {
        is_new = PyList_GetItem(m_compared.get(), i) != pair->key;
      }
      if (is_new) return pair;
    }
    return nullptr;
  }

  __attribute__((noinline)) void compare_with_care() {
    found = nullptr;
    failed = true;
    m_compared.reset(PyList_New(0));
    if (!m_compared) return;
    std::size_t tries = m_store.entries().count() + k_most_new_rivals;
    Py_ssize_t known = 0; // So many keys were compared before the latest change.
    for (Pair* displaced = next_rival(m_store.bucket(hash), known); displaced != nullptr;) {
      if (tries-- == 0) {
        PyErr_SetString(PyExc_RuntimeError, "the cache keeps changing while keys are compared");
        return;
      }
      PyObject* key = displaced->key;
      const std::uint64_t version = m_store.version();
      if (PyList_Append(m_compared.get(), key) != 0) return;
      const int equal = PyObject_RichCompareBool(key, m_key, Py_EQ);
      if (equal < 0) return;
      found = equal == 1 ? holder_of(key) : nullptr;
      if (found != nullptr) break;
      const bool changed = m_store.version() != version;
      if (changed) known = PyList_Size(m_compared.get());
      displaced = next_rival(changed ? m_store.bucket(hash) : displaced->next, known);
    }
    failed = false;
  }

  const memory::Store& m_store;
  PyObject* m_key;
  Reference m_compared;
};

PyObject* raise_key_error(PyObject* key) {
  const Reference arguments(
      PyTuple_Pack(1, key)); // A key that is a tuple would otherwise be unpacked.
  if (arguments) PyErr_SetObject(PyExc_KeyError, arguments.get());
  return nullptr;
}

/// `fallback` may be null.
PyObject* look_up(PyObject* self, PyObject* key, PyObject* fallback) {
  Mapping& mapping = as_mapping(self);
  const Search search(mapping.store, key);
  if (search.found != nullptr) {
    ++mapping.hits;
    ++mapping.store.use().hits;
    search.found->touch();
    return Py_NewRef(search.found->value);
  }
  if (search.failed) return nullptr;
  ++mapping.misses;
  ++mapping.store.use().misses;
  return fallback != nullptr ? Py_NewRef(fallback) : raise_key_error(key);
}

PyObject* take_out(PyObject* self, PyObject* key, PyObject* fallback) {
  memory::Store& store = as_mapping(self).store;
  const Search search(store, key);
  if (search.failed) return nullptr;
  if (search.found == nullptr) {
    return fallback != nullptr ? Py_NewRef(fallback) : raise_key_error(key);
  }
  Garbage garbage;
  store.remove(*search.found, garbage);
  return Py_NewRef(search.found->value);
}

PyObject* get_item(PyObject* self, PyObject* key) { return look_up(self, key, nullptr); }

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  if (value == nullptr) return Reference(take_out(self, key, nullptr)) ? 0 : -1;
  Mapping& mapping = as_mapping(self);
  const auto size = charge_for(key, value, mapping.getsizeof);
  if (size == k_failed) return -1;
  const Search search(mapping.store, key);
  if (search.failed) return -1;
  void* place = g_spare_pair != nullptr ? std::exchange(g_spare_pair, nullptr)
                                        : PyObject_Malloc(sizeof(Pair));
  if (place == nullptr) {
    PyErr_NoMemory();
    return -1;
  }
  Pair& pair = *new (place) Pair;
  pair.hash = search.hash;
  pair.size = size;
  // As a dict does, it keeps the key that it has.
  pair.key = Py_NewRef(search.found != nullptr ? search.found->key : key);
  pair.value = Py_NewRef(value);
  Garbage garbage;
  mapping.store.insert(pair, search.found, garbage);
  return 0;
}

int contains(PyObject* self, PyObject* key) {
  const Search search(as_mapping(self).store, key);
  return search.failed ? -1 : static_cast<int>(search.found != nullptr);
}

Py_ssize_t length(PyObject* self) {
  return static_cast<Py_ssize_t>(as_mapping(self).store.entries().count());
}

bool is_key_and_default(const char* method, Py_ssize_t count, PyObject* names) {
  const Py_ssize_t named = names != nullptr ? PyTuple_Size(names) : 0;
  if (named == 0
          ? count == 1 || count == 2
          : named == 1 && count == 1 &&
                PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, 0), "default") == 0) {
    return true;
  }
  PyErr_Format(PyExc_TypeError, "%s() takes a key and an optional default", method);
  return false;
}

PyObject* get(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  if (!is_key_and_default("get", count, names)) return nullptr;
  return look_up(self, arguments[0], count == 2 || names != nullptr ? arguments[1] : Py_None);
}

PyObject* pop(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  if (!is_key_and_default("pop", count, names)) return nullptr;
  return take_out(self, arguments[0], count == 2 || names != nullptr ? arguments[1] : nullptr);
}

PyObject* pop_item(PyObject* self, PyObject* /*unused*/) {
  memory::Store& store = as_mapping(self).store;
  if (store.entries().count() == 0) return PyErr_Format(PyExc_KeyError, "the cache is empty");
  auto& pair = static_cast<Pair&>(store.entries().candidate());
  Garbage garbage;
  store.remove(pair, garbage);
  return PyTuple_Pack(2, pair.key, pair.value);
}

int clear_entries(PyObject* self) {
  Garbage garbage;
  as_mapping(self).store.clear(garbage);
  return 0;
}

PyObject* clear(PyObject* self, PyObject* /*unused*/) {
  clear_entries(self);
  Py_RETURN_NONE;
}

/// Sets the limit. With `OnlyLower`, a higher one is ignored, in the same atomic step.
template <bool OnlyLower> PyObject* set_limit(PyObject* self, PyObject* number) {
  const auto limit = to_byte_count(number, "the limit");
  if (limit == k_failed) return nullptr;
  memory::Store& store = as_mapping(self).store;
  Garbage garbage;
  if (!OnlyLower || limit < store.limit()) store.set_limit(limit, garbage);
  Py_RETURN_NONE;
}

PyObject* snapshot(PyObject* self, PyObject* /*unused*/) {
  Reference list(PyList_New(0)); // It is flat, since a new tuple could start the garbage collector.
  const auto cannot_add = [&](const memory::Entry& entry) {
    const auto& pair = static_cast<const Pair&>(entry);
    return PyList_Append(list.get(), pair.key) != 0 || PyList_Append(list.get(), pair.value) != 0;
  };
  return !list || as_mapping(self).store.entries().any_of(cannot_add) ? nullptr : list.release();
}

template <class Function> void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

template <class Function> PyMethodDef fast_method(const char* name, Function* function) {
  return {name, reinterpret_cast<PyCFunction>(erased(function)), METH_FASTCALL | METH_KEYWORDS,
          nullptr};
}

/// CPython's fast call needs a method that belongs to the object's very type, so give it one.
PyObject* adopt_get(PyObject* type, PyObject* /*unused*/) {
  static PyMethodDef method = fast_method("get", get);
  const Reference descriptor(PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type), &method));
  if (!descriptor || PyObject_SetAttrString(type, "get", descriptor.get()) != 0) return nullptr;
  Py_RETURN_NONE;
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* getsizeof = nullptr;
  const char* name = nullptr;
  Py_ssize_t name_size = 0;
  if (PyArg_ParseTuple(arguments, "Oy#", &getsizeof, &name, &name_size) == 0) return nullptr;
  memory::Budget* budget = open_budget();
  PyObject* self = budget != nullptr ? PyType_GenericAlloc(type, 0) : nullptr;
  if (self == nullptr) return nullptr;
  std::construct_at(&as_mapping(self).store, *budget, PY_SSIZE_T_MAX,
                    std::string_view(name, static_cast<std::size_t>(name_size)));
  as_mapping(self).getsizeof = getsizeof != Py_None ? Py_NewRef(getsizeof) : nullptr;
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as_mapping(self).getsizeof);
  int result = 0;
  as_mapping(self).store.entries().any_of([&](const memory::Entry& entry) {
    const auto& pair = static_cast<const Pair&>(entry);
    result = visit(pair.key, arg);
    if (result == 0) result = visit(pair.value, arg);
    return result != 0;
  });
  return result;
}

void destroy(PyObject* self) {
  PyObject_GC_UnTrack(self);
  Garbage garbage;
  as_mapping(self).store.close(garbage);
  garbage.drop();
  std::destroy_at(&as_mapping(self).store);
  const Reference getsizeof(as_mapping(self).getsizeof);
  const Reference type(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  PyObject_GC_Del(self);
}

template <auto Read> constexpr PyGetSetDef counter(const char* name) {
  const getter read = [](PyObject* self, void*) {
    return PyLong_FromUnsignedLongLong(Read(as_mapping(self)));
  };
  return {name, read, nullptr, nullptr, nullptr};
}

std::uint64_t bytes_of(const Mapping& mapping) { return mapping.store.entries().bytes(); }
std::uint64_t limit_of(const Mapping& mapping) { return mapping.store.limit(); }
std::uint64_t hits_of(const Mapping& mapping) { return mapping.hits; }
std::uint64_t misses_of(const Mapping& mapping) { return mapping.misses; }
std::uint64_t evictions_of(const Mapping& mapping) { return mapping.store.evictions(); }

} // namespace

void Garbage::drop() {
  while (auto* pair = static_cast<Pair*>(take())) {
    const Reference key(pair->key);
    const Reference value(pair->value);
    if (void* surplus = std::exchange(g_spare_pair, pair)) PyObject_Free(surplus);
  }
}

PyObject* make_mapping_type() {
  static std::array methods{
      fast_method("get", get),
      fast_method("pop", pop),
      PyMethodDef{"popitem", pop_item, METH_NOARGS, nullptr},
      PyMethodDef{"clear", clear, METH_NOARGS, nullptr},
      PyMethodDef{"_resize", set_limit<false>, METH_O, nullptr},
      PyMethodDef{"_lower_limit", set_limit<true>, METH_O, nullptr},
      PyMethodDef{"_snapshot", snapshot, METH_NOARGS, nullptr},
      PyMethodDef{"_adopt_get", adopt_get, METH_NOARGS | METH_CLASS, nullptr},
      PyMethodDef{},
  };
  static std::array counters{
      counter<bytes_of>("nbytes"),  counter<limit_of>("_limit"),        counter<hits_of>("hits"),
      counter<misses_of>("misses"), counter<evictions_of>("evictions"), PyGetSetDef{},
  };
  static std::array slots{
      PyType_Slot{Py_tp_new, erased(create)},
      PyType_Slot{Py_tp_dealloc, erased(destroy)},
      PyType_Slot{Py_tp_traverse, erased(traverse)},
      PyType_Slot{Py_tp_clear, erased(clear_entries)},
      PyType_Slot{Py_mp_subscript, erased(get_item)},
      PyType_Slot{Py_mp_ass_subscript, erased(set_item)},
      PyType_Slot{Py_mp_length, erased(length)},
      PyType_Slot{Py_sq_contains, erased(contains)},
      PyType_Slot{Py_tp_methods, methods.data()},
      PyType_Slot{Py_tp_getset, counters.data()},
      PyType_Slot{},
  };
  static PyType_Spec spec{"jitstash._memory.Mapping", sizeof(Mapping), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                          slots.data()};
  return PyType_FromSpec(&spec);
}

} // namespace jitstash::python
