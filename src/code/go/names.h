// What a Go function's name says about it.
#pragma once

#include <stdbool.h>

// The first goroutine starts in the runtime, but people know it by the function that it calls.
#define GO_MAIN_START "runtime.main"
#define GO_MAIN_ALIAS "main.main"

// Whether it belongs to the standard library's runtime or internal packages.
bool go_name_is_runtime(const char *symbol);

enum go_instance {
	GO_INSTANCE_NONE,
	GO_INSTANCE_FUNCTION,
	GO_INSTANCE_METHOD,
};

// Whether it is generic code that several types share, and so takes a dictionary. A closure within such code does not.
enum go_instance go_name_instance(const char *symbol);

// Whether it is a method whose receiver is a pointer.
bool go_name_takes_pointer(const char *symbol);

// For the functions that cgo generates. Each returns the programmer's own name in it, or NULL.

// _cgoexp_HASH_NAME, which calls the exported Go function.
const char *cgo_exported_name(const char *symbol);
// PACKAGE._Cfunc_NAME, the Go side of a call to C.
const char *cgo_called_name(const char *symbol);
// _cgo_HASH_Cfunc_NAME, its C side.
const char *cgo_callee_name(const char *symbol);
