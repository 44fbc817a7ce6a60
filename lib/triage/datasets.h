/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's datasets: which file a rule's option stands for, and the values in it. */
#ifndef SCAP_TRIAGE_DATASETS_H
#define SCAP_TRIAGE_DATASETS_H

#include "lib/triage/list_file.h"
#include "lib/triage/rule.h"
#include "lib/triage/settings.h"

#define SCAP_MAX_DATASETS 1024

enum scap_dataset_type { SCAP_SET_OF_OTHER, SCAP_SET_OF_STRINGS, SCAP_SET_OF_ADDRESSES };

struct scap_dataset {
	char name[64];
	enum scap_dataset_type type;
	char *path;	  /* NULL if it has no file that can be of use */
	bool grows;	  /* the engine adds to it, so its file does not hold all of it */
	bool was_read;	  /* and its faults have been told */
	uint8_t messages; /* what the rules that test it need if it turns out to grow */
};

/* The caller sets the first two members. */
struct scap_datasets {
	const struct scap_paths *settings;
	const struct scap_listener *listener;
	struct scap_dataset list[SCAP_MAX_DATASETS];
	size_t count;
};

/* What one option of a rule does with a set. */
struct scap_dataset_use {
	struct scap_dataset *set; /* NULL past the limit */
	bool tests;		  /* the rule matches only what is in the set */
	struct scap_comparison reputations;
};

/* Changes the option's text. A set's first option with a file, or else the settings, define it. */
struct scap_dataset_use scap_datasets_resolve(struct scap_datasets *datasets,
					      const struct scap_set_option *option,
					      const char *rule_file);

/* Takes a string that has been decoded, or an address as text. */
typedef enum scap_row scap_dataset_value_fn(const uint8_t *value, size_t len, void *context);

/* Gives each value that the rule matches. A set with too many is not read again. */
enum scap_row scap_datasets_read(const struct scap_datasets *datasets,
				 const struct scap_dataset_use *use, scap_dataset_value_fn *take,
				 void *context);

void scap_datasets_free(struct scap_datasets *datasets);

#endif
