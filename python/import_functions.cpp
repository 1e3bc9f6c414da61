#include "import_functions.h"

#include "conversion.h"
#include "run/session.h"

#include <array>

namespace jitstash {
namespace {

constexpr const char* k_imports = "jitstash.Imports";

/// Returns the bytes that the system has for a path.
std::string path_from(PyObject* text) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(text, static_cast<void*>(&encoded)) == 0) throw PythonError();
  const std::unique_ptr<PyObject, void (*)(PyObject*)> owner(encoded, Py_DecRef);
  return PyBytes_AsString(encoded);
}

ImportCache& imports_in(PyObject* capsule) { return *unwrap<ImportCache*>(capsule, k_imports); }

/// Calls `read` without the GIL, and returns its bytes or None.
template <class Read> PyObject* bytes_from(const Read& read) {
  std::optional<Value> value;
  without_gil([&](const auto&) {
    if (auto found = read()) value.emplace(std::move(*found));
  });
  PyObject* bytes = copy_if_it_fits(value);
  return bytes != nullptr ? bytes : none();
}

PyObject* read_own_file(PyObject* arguments) {
  PyObject* text = nullptr;
  parse(arguments, "O", &text);
  const std::string path = path_from(text);
  StepCopies* copies = Session::copies_for(path);
  return copies != nullptr ? bytes_from([&] { return copies->read(path); }) : none();
}

PyObject* stamp_of(PyObject* arguments) {
  PyObject* text = nullptr;
  parse(arguments, "O", &text);
  return bytes_from([path = path_from(text)] { return Session::file_stamps().of(path); });
}

PyObject* open_imports(PyObject* arguments) {
  const char* version = nullptr;
  PyObject* prefix = nullptr;
  parse(arguments, "sO", &version, &prefix);
  const auto session = Session::current();
  if (!session) warn_of_wrong_setting(session.error(), "This program runs without jitstash");
  ImportCache* imports = session ? (*session)->imports(version, path_from(prefix)) : nullptr;
  return imports != nullptr ? wrap(imports, k_imports) : none();
}

PyObject* list_directory(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* text = nullptr;
  parse(arguments, "OO", &capsule, &text);
  ImportCache& imports = imports_in(capsule);
  const std::string path = path_from(text);
  std::optional<std::string> names;
  without_gil([&](const auto&) { names = imports.list(path); });
  if (!names) return none();
  return PyUnicode_DecodeFSDefaultAndSize(names->data(), std::ssize(*names));
}

PyObject* read_source(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* text = nullptr;
  parse(arguments, "OO", &capsule, &text);
  return bytes_from([&imports = imports_in(capsule), path = path_from(text)] {
    return imports.read_source(path);
  });
}

PyObject* read_bytecode(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* source = nullptr;
  PyObject* pyc = nullptr;
  parse(arguments, "OOO", &capsule, &source, &pyc);
  return bytes_from([&imports = imports_in(capsule), source = path_from(source),
                     pyc = path_from(pyc)] { return imports.read_bytecode(source, pyc); });
}

PyObject* find_compiled(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* name = nullptr;
  Bytes text;
  const char* compiler = nullptr;
  parse(arguments, "OOy#s", &capsule, &name, &text.data, &text.size, &compiler);
  ImportCache& imports = imports_in(capsule);
  const std::string path = path_from(name);
  Lookup lookup;
  without_gil([&](const auto& interrupted) {
    lookup = imports.find_compiled({path, text.view(), compiler}, interrupted);
  });
  PyObject* code = copy_if_it_fits(lookup.value);
  return code != nullptr ? code : wrap(std::move(lookup.lock), k_key_lock);
}

PyObject* keep_compiled(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* name = nullptr;
  Bytes text;
  const char* compiler = nullptr;
  Bytes code;
  double seconds = 0;
  parse(arguments, "OOy#sy#d", &capsule, &name, &text.data, &text.size, &compiler, &code.data,
        &code.size, &seconds);
  ImportCache& imports = imports_in(capsule);
  const std::string path = path_from(name);
  without_gil([&](const auto&) {
    imports.keep_compiled({path, text.view(), compiler}, code.view(), from_seconds(seconds));
  });
  return none();
}

PyObject* forget_imports(PyObject* arguments) {
  PyObject* capsule = nullptr;
  parse(arguments, "O", &capsule);
  imports_in(capsule).forget();
  return none();
}

} // namespace

PyMethodDef* import_functions() {
  static constinit std::array functions{
      method<read_own_file>("read_own_file"),   method<stamp_of>("stamp_of"),
      method<open_imports>("open_imports"),     method<list_directory>("list_directory"),
      method<read_source>("read_source"),       method<read_bytecode>("read_bytecode"),
      method<find_compiled>("find_compiled"),   method<keep_compiled>("keep_compiled"),
      method<forget_imports>("forget_imports"), PyMethodDef{},
  };
  return functions.data();
}

} // namespace jitstash
