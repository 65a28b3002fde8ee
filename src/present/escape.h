// Names come from the traced program, and may hold anything. These keep them inert in each kind of output.
#pragma once

#include <stdio.h>

#include "base/bytes.h"

// Control characters and invalid UTF-8 become \xNN, as do the bytes in `also`. The caller frees the result.
char *escape_text(const char *text, const char *also);
void escape_print(FILE *out, const char *text);
// With the quotes.
void escape_print_json(FILE *out, const char *text);
// Appends it with only what is not UTF-8 replaced, as a reader of that JSON would get it. There is no NUL.
void escape_append_utf8(byte_vec *out, const char *text);
// Quoted where needed, and never something that a spreadsheet would run.
void escape_print_csv(FILE *out, const char *text);
// In characters, of text that has been escaped.
size_t text_width(const char *text);
