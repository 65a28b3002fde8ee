#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

static int decimals_for_three_digits(double value)
{
	if (value >= 99.95)
		return 0;
	return value >= 9.995 ? 1 : 2;
}

static struct label label_scaled(uint64_t amount, double step, const char *const *units, size_t unit_count)
{
	struct label label;
	double value = (double)amount;
	size_t unit = 0;
	for (; value >= 999.5 && unit + 1 < unit_count; unit++)
		value /= step;
	int decimals = unit ? decimals_for_three_digits(value) : 0;
	snprintf(label.text, sizeof(label.text), "%.*f %s", decimals, value, units[unit]);
	return label;
}

struct label label_duration(uint64_t ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	return label_scaled(ns, 1000, units, ARRAY_SIZE(units));
}

struct label label_size(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
	return label_scaled(bytes, 1024, units, ARRAY_SIZE(units));
}

struct label label_count(uint64_t count)
{
	char digits[24];
	struct label label = {0};
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	for (int i = 0, at = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			label.text[at++] = ',';
		label.text[at++] = digits[i];
	}
	return label;
}

struct label label_things(uint64_t count, const char *noun)
{
	struct label label = label_count(count);
	size_t length = strlen(label.text);
	snprintf(label.text + length, sizeof(label.text) - length, " %s%s", noun, count == 1 ? "" : "s");
	return label;
}

struct label label_real(double number)
{
	struct label label;
	for (int digits = 15; digits <= 17; digits++) {
		snprintf(label.text, sizeof(label.text), "%.*g", digits, number);
		if (strtod(label.text, NULL) == number)
			break;
	}
	return label;
}

struct error *parse_duration(const char *text, uint64_t *ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
	char *unit;
	long double value = strtold(text, &unit);
	bool decimal = unit > text && unit == text + strspn(text, "0123456789.");
	for (size_t i = 0; decimal && i < ARRAY_SIZE(units); i++) {
		bool bare_zero = value == 0 && !*unit;
		if ((bare_zero || !strcmp(unit, units[i].name)) && value * units[i].ns < 9e18) {
			*ns = (uint64_t)(value * units[i].ns + 0.5);
			return NULL;
		}
	}
	return error_create("'%s' is not a time; write a number and a unit, as in 250us, 10ms or 2s", text);
}

struct error *parse_count(const char *text, uint64_t *count)
{
	char *end;
	errno = 0;
	*count = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return error_create("'%s' is not a whole number", text);
	return NULL;
}

struct label label_moment(uint64_t wall_ns)
{
	// Moments mostly come in runs within one second, so only the fraction is written each time.
	static _Thread_local struct label label;
	static _Thread_local uint64_t labelled_second = UINT64_MAX;
	uint64_t second = wall_ns / NS_PER_S;
	struct tm utc;
	if (second != labelled_second && gmtime_r(&(time_t){(time_t)second}, &utc))
		strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%S.000000000Z", &utc);
	labelled_second = second;
	for (char *digit = strchr(label.text, 'Z') - 1; *digit != '.'; digit--) {
		*digit = (char)('0' + wall_ns % 10);
		wall_ns /= 10;
	}
	return label;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "KMGT";
	char *rest;
	double value = strtod(text, &rest);
	const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
	if (prefix) {
		value *= (double)(UINT64_C(1) << 10 * (prefix - prefixes + 1));
		rest++;
	}
	bool is_number = isdigit((unsigned char)*text) && value < 1e18;
	bool ends_well = !*rest || !strcmp(rest, "B") || (prefix && !strcmp(rest, "iB"));
	if (!is_number || !ends_well)
		return error_create("'%s' is not a size; write one as in 512K, 64M or 2G", text);
	*bytes = (uint64_t)value;
	return NULL;
}

uint64_t reaped_cpu_ns(void)
{
	struct rusage reaped = {0};
	getrusage(RUSAGE_CHILDREN, &reaped);
	return (uint64_t)(reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec) * NS_PER_S +
	       (uint64_t)(reaped.ru_utime.tv_usec + reaped.ru_stime.tv_usec) * NS_PER_US;
}

uint64_t thread_cpu_ns(void)
{
	struct timespec used = {0};
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return timespec_ns(used);
}

uint64_t process_cpu_ns(pid_t pid)
{
	clockid_t clock;
	struct timespec used;
	return clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used) ? 0 : timespec_ns(used);
}

uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return timespec_ns(now);
}
