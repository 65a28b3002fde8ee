#include "present/estimate.h"

#include <math.h>
#include <stdio.h>

static struct label label_marked(const char *mark, struct label figure)
{
	struct label label;
	snprintf(label.text, sizeof(label.text), "%.4s%.40s", mark, figure.text);
	return label;
}

struct label label_about(struct label figure)
{
	return label_marked("~", figure);
}

struct label label_about_duration(uint64_t ns)
{
	return label_about(label_duration(ns));
}

struct label label_about_count(uint64_t count, uint64_t error)
{
	static const char *const units[] = {"", "k", "M", "G", "T", "P", "E"};
	double value = (double)count;
	size_t unit = 0;
	for (; value >= 999.5; unit++)
		value /= 1000;
	int decimals = !unit || value >= 99.95 ? 0 : 1;
	double percent = ceil(100 * (double)error / (double)MAX(count, 1));
	struct label label;
	snprintf(label.text, sizeof(label.text), "~%.*f%s ±%.0f%%", decimals, value, units[unit], percent);
	return label;
}

struct label label_at_least(struct label figure)
{
	return label_marked("≥", figure);
}

struct label label_share(uint64_t part, uint64_t whole)
{
	struct label label;
	snprintf(label.text, sizeof(label.text), "%.1f%%", whole ? 100 * (double)part / (double)whole : 0);
	return label;
}
