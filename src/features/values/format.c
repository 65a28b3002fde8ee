#include "features/values/format.h"

#include "trace/writer.h"

uint32_t trace_write_static_probe(struct trace_writer *writer, const char *name)
{
	return trace_write_record(writer, RECORD_STATIC_PROBE, NO_FIELDS, RECORD_STRINGS(name));
}

void trace_write_enumerator(struct trace_writer *writer, uint32_t enumeration, uint64_t value, const char *name)
{
	trace_write_record(writer, RECORD_ENUMERATOR, RECORD_NUMBERS(enumeration, value), RECORD_STRINGS(name));
}

void trace_write_parameter(struct trace_writer *writer, enum parameter_role role, uint32_t owner,
			   const struct trace_parameter *parameter)
{
	trace_write_record(
		writer, RECORD_PARAMETER,
		RECORD_NUMBERS(role, owner, parameter->type, parameter->size, parameter->word, parameter->enumeration),
		RECORD_STRINGS(parameter->name));
}
