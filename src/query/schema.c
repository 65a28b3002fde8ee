#include "query/schema.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "query/calls.h"
#include "query/hooks.h"
#include "query/samples.h"
#include "query/stacks.h"
#include "query/summaries.h"

enum {
	CORE_TABLES = 5,
};

static const struct sql_table *tables[CORE_TABLES + MAX_FEATURES + 1];

static void insert_table(const struct sql_table *table, const char *after)
{
	size_t at = 0;
	while (tables[at] && strcmp(tables[at]->name, after) != 0)
		at++;
	assert(tables[at]);
	for (size_t i = ARRAY_SIZE(tables) - 1; i > at + 1; i--)
		tables[i] = tables[i - 1];
	tables[at + 1] = table;
}

static void list_tables(void)
{
	tables[0] = calls_table_build();
	tables[1] = &functions_table;
	tables[2] = &stacks_table;
	tables[3] = &samples_table;
	tables[4] = &threads_table;
	FEATURES_WITH(i, query, table) {
		insert_table(FEATURES[i]->query->table, FEATURES[i]->query->listed_after);
	}
}

const struct sql_table *const *schema_tables(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, list_tables);
	return tables;
}
