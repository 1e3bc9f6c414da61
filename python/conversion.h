#pragma once

// These convert arguments, results and errors for the functions of jitstash._core.

#include <Python.h>

#include "cache/namespace_cache.h"

#include <stdexcept>

namespace jitstash {

constexpr const char* k_key_lock = "jitstash.KeyLock";
using KeyLock = std::optional<Lock>;

/// This is thrown when a Python exception is already set.
struct PythonError : std::exception {};

struct Bytes {
  const char* data = nullptr;
  Py_ssize_t size = 0;

  [[nodiscard]] std::string_view view() const { return {data, static_cast<std::size_t>(size)}; }
};

template <class... Targets>
void parse(PyObject* arguments, const char* format, Targets... targets) {
  if (PyArg_ParseTuple(arguments, format, targets...) == 0) throw PythonError();
}

template <class T> T& unwrap(PyObject* capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule, name);
  if (pointer == nullptr) throw PythonError();
  return *static_cast<T*>(pointer);
}

template <class T> PyObject* wrap(T value, const char* name) {
  auto owned = std::make_unique<T>(std::move(value));
  PyObject* capsule = PyCapsule_New(owned.get(), name, [](PyObject* self) {
    delete static_cast<T*>(PyCapsule_GetPointer(self, PyCapsule_GetName(self)));
  });
  if (capsule != nullptr) static_cast<void>(owned.release());
  return capsule;
}

inline PyObject* none() { return Py_NewRef(Py_None); }

inline PyObject* to_bytes(std::string_view bytes) {
  return PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size()));
}

/// Returns null, with no exception set, if there is no value or no memory to copy it. Both are
/// misses.
inline PyObject* copy_if_it_fits(const std::optional<Value>& value) {
  PyObject* bytes = value ? to_bytes(value->bytes()) : nullptr;
  if (bytes == nullptr) PyErr_Clear();
  return bytes;
}

/// Runs `work`, which must touch no Python object, while other threads run. `work` is given a
/// function that handles pending signals, and returns true once a handler has raised.
template <class Work> void without_gil(const Work& work) {
  PyThreadState* state = PyEval_SaveThread();
  bool raised = false;
  const std::function<bool()> interrupted = [&] {
    PyEval_RestoreThread(state);
    raised = PyErr_CheckSignals() != 0;
    state = PyEval_SaveThread();
    return raised;
  };
  // The GIL is not taken back in a destructor: at shutdown, taking it ends a daemon thread by
  // unwinding its stack.
  std::exception_ptr failure;
  try {
    work(interrupted);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (raised) throw PythonError();
  if (failure) std::rethrow_exception(failure);
}

template <PyObject* (*Body)(PyObject*)>
PyObject* translated(PyObject* /*module*/, PyObject* arguments) {
  const auto raise = [](PyObject* type, const char* message) {
    if (PyObject* text = PyUnicode_DecodeFSDefault(message)) {
      PyErr_SetObject(type, text);
      Py_DecRef(text);
    }
  };
  try {
    return Body(arguments);
  } catch (const PythonError&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::invalid_argument& error) {
    raise(PyExc_ValueError, error.what());
  } catch (const std::exception& error) {
    raise(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <PyObject* (*Body)(PyObject*)> constexpr PyMethodDef method(const char* name) {
  return {name, translated<Body>, METH_VARARGS, nullptr};
}

} // namespace jitstash
