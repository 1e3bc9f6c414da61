#pragma once

#include <Python.h>

#include "memory/budget.h"

namespace jitstash::python {

/// Entries that have left a cache. They are dropped at the end of the scope, when all caches are
/// in order again, since dropping them can run any code.
struct Garbage : memory::Released {
  Garbage() = default;
  Garbage(const Garbage&) = delete;
  Garbage& operator=(const Garbage&) = delete;
  ~Garbage() { drop(); }

  void drop();
};

/// The process's budget, made on first use. Null, with an exception set, for a wrong setting.
memory::Budget* open_budget();

/// A new reference to the type _memory.Mapping.
PyObject* make_mapping_type();

} // namespace jitstash::python
