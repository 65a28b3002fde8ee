#include "instructions/forms.h"

#include "base/parallel.h"

_Atomic uint32_t form_nodes[MAX_FORM_NODES][256];

void forms_add(const uint8_t *bytes, size_t size, union form form)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static _Atomic uint32_t node_count = 1;
	if (node_count + size > MAX_FORM_NODES)
		return;
	LOCK_SCOPE(&lock);
	union form at = {.bits = 0};
	for (size_t i = 0; i < size && !at.known && node_count < MAX_FORM_NODES; i++) {
		_Atomic uint32_t *next = &form_nodes[at.bits][bytes[i]];
		if (!*next)
			*next = i + 1 < size ? node_count++ : form.bits;
		at.bits = *next;
	}
}
