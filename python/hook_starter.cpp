// Runs _hook/sitecustomize.py, which is built in, for the CPython versions that CMake names.
//
// Python would otherwise either write bytecode into the install, or compile the file at each start
// with compile(), which first sets up the types of the ast module. The C API skips that set-up.

#include <Python.h>

#include <array>
#include <string_view>

namespace {

constexpr const char* k_source =
#include "sitecustomize.inc"
    ;

int execute(PyObject* module) {
  PyObject* globals = PyModule_GetDict(module);
  if (PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) != 0) return -1;
  PyObject* code = Py_CompileString(k_source, "<jitstash hook>", Py_file_input);
  PyObject* result = code == nullptr ? nullptr : PyEval_EvalCode(code, globals, globals);
  Py_DecRef(code);
  Py_DecRef(result);
  return result == nullptr ? -1 : 0;
}

std::array<PyModuleDef_Slot, 3> g_slots{};
PyModuleDef g_module{
    PyModuleDef_HEAD_INIT, "sitecustomize", nullptr, 0,       nullptr,
    g_slots.data(),        nullptr,         nullptr, nullptr,
};

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): CPython's choice.
PyMODINIT_FUNC PyInit_sitecustomize() {
  g_slots[0] = {Py_mod_exec, reinterpret_cast<void*>(execute)};
  if (std::string_view(Py_GetVersion()) >= "3.12") {
    // Py_mod_multiple_interpreters and Py_MOD_PER_INTERPRETER_GIL_SUPPORTED, which 3.10 lacks.
    g_slots[1] = {3, reinterpret_cast<void*>(2)}; // NOLINT(performance-no-int-to-ptr)
  }
  return PyModuleDef_Init(&g_module);
}
