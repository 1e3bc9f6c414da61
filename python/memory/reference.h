#pragma once

#include <Python.h>

#include <utility>

namespace jitstash::python {

/// Owns a reference, or is null.
class Reference {
public:
  explicit Reference(PyObject* owned = nullptr) : m_object(owned) {}
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  ~Reference() { Py_XDECREF(m_object); }

  explicit operator bool() const { return m_object != nullptr; }
  [[nodiscard]] PyObject* get() const { return m_object; }
  [[nodiscard]] PyObject* release() { return std::exchange(m_object, nullptr); }
  void reset(PyObject* owned) { const Reference old(std::exchange(m_object, owned)); }

private:
  PyObject* m_object;
};

} // namespace jitstash::python
