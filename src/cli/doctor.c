// The doctor command.
#include "cli/reading.h"
#include "control/checkup.h"

static const struct column_spec COLUMNS[] = {
	{"name", "Check", CELL_TEXT},    {"ok", "OK", CELL_BOOL},     {"required", NULL, CELL_BOOL},
	{"detail", "Detail", CELL_TEXT}, {"advice", NULL, CELL_TEXT},
};

static int run(const struct command *command, int argc, char **argv)
{
	bool as_json = false, can_record = true;
	const struct option_spec options[] = {{0, "json", NULL, "Print JSON", option_flag, &as_json}, {0}};
	if (command_parse(command, argc, argv, (const struct option_spec *[]){options, NULL}, false) < argc)
		command_misuse(command, "doctor takes no arguments");
	AUTO(checkup_deinit) finding_vec findings = {0};
	checkup_run(&findings);
	struct json json = {stdout};
	struct table table;
	if (as_json)
		json_open(&json, NULL, '{');
	table_begin(&table, as_json ? OUTPUT_JSON : OUTPUT_TEXT, &json, "checks", COLUMNS, ARRAY_SIZE(COLUMNS));
	VEC_EACH(finding, &findings) {
		can_record &= finding->ok || !finding->required;
		table_text(&table, finding->name);
		table_number(&table, finding->ok);
		table_number(&table, finding->required);
		table_text(&table, finding->detail);
		table_text(&table, finding->ok ? NULL : finding->advice);
	}
	table_end(&table);
	if (as_json) {
		json_bool(&json, "can_record", can_record);
		json_close(&json, '}');
	} else {
		VEC_EACH(finding, &findings)
			if (!finding->ok)
				printf("\n%s: %s\n", finding->name, finding->advice);
		printf("\nweft %s record here.\n", can_record ? "can" : "cannot");
	}
	int status = conclude(NULL, EXIT_FAILURE);
	return can_record ? status : EXIT_FAILURE;
}

const struct command doctor_command = {"doctor", "Check what this machine allows", "weft doctor [--json]",
				       "weft doctor", run};
