/* One character of UTF-8, and whether it is safe to print. Needs no memory, so diagnostics can use
 * it. */
#ifndef SUPPORT_CHARACTER_H
#define SUPPORT_CHARACTER_H

#include "support/base.h"

/* The length of the character at `text`, or 0 if it is not well formed. Reads nothing past a zero
 * byte, which is a character like any other. */
size_t utf8_decode(const char *text, uint32_t *code);

bool is_control_character(uint32_t code);
/* Such a character reverses the text that follows a name, as well as the name. */
bool sets_direction(uint32_t code);

#endif
