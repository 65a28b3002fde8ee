// One --args or --usdt.
#pragma once

#include "base/pattern.h"
#include "features/values/condition.h"
#include "features/values/signature.h"

struct value_request {
	pattern_vec glob; // just one
	char *text;
	bool typed; // by the user, with these
	byte_vec arguments, results;
	const struct condition *condition; // or NULL
};

typedef VEC(struct value_request) request_vec;

// Takes GLOB, or GLOB(TYPE,...)->TYPE,... with either part left out.
struct error *requests_add(request_vec *requests, const char *text);
void requests_deinit(request_vec *requests);
// Shows a name to every pattern, as patterns_visit() does. A request that matches replaces `*best`, unless only that
// one is for an exact name.
bool requests_visit(request_vec *requests, enum pattern_pass pass, const char *raw, const char *plain,
		    const struct value_request **best);
bool requests_need_pass(const request_vec *requests, enum pattern_pass pass);
// One of those in a request's lists. `language` is NULL for C's convention.
struct type request_type(uint8_t number, const struct value_language *language);
// Fails, as condition_bind() does, if its condition cannot hold for any function with the types that it gives.
struct error *request_check(const struct value_request *request, size_t *offset);
// Makes the tests of its condition, if it has one. If that fails, it frees them and returns the reason after a colon,
// which the caller frees. Otherwise it returns NULL.
char *request_bind(const struct value_request *request, const shape_vec *shapes, struct capturing *capturing);
// False for NULL and for a lone star, which means the functions that are traced anyway.
bool request_names_functions(const struct value_request *request);
