// Readable names for C++ and Rust symbols. The caller frees each result.
#pragma once

// The name that patterns match and JSON carries: demangled, without parameters, result type or Rust's hash.
char *demangle_name(const char *symbol);
// The same with parameters, which tells overloads apart.
char *demangle_signature(const char *symbol);
// A demangled name cut down for a table: template arguments and ABI tags are folded away.
char *demangle_shorten(const char *name);
