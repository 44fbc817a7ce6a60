/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet export. */
#include <ctype.h>
#include <inttypes.h>
#include <openssl/rand.h>
#include <string.h>

#include "tools/fleet/commands.h"
#include "tools/fleet/merge.h"

#define MORE_REMARKS "There were more remarks than fit here.\n"

struct fleet_export {
	struct fleet_options options;
	const char *path, *key_path;
	bool omits_payload, anonymises;
	struct session session;
	struct scope scope;
	struct anonymiser anonymiser;
	struct merge merge;
	struct export_file file;
	char comment[CAPTURE_MOST_COMMENT];
};

static bool lacks_archive(const struct target *target)
{
	return !*target->why.text && !record_count(target->about, "archive");
}

static void add_remark(struct fleet_export *export, const struct target *target, const char *text)
{
	char *comment = export->comment;
	size_t len = strlen(comment);
	struct scap_error line;

	scap_fail(&line, "%s: %s", merge_name_of(&export->merge, target), text);
	if (len + strlen(line.text) + 1 + sizeof(MORE_REMARKS) < CAPTURE_MOST_COMMENT)
		sprintf(comment + len, "%s\n", line.text);
	else if (!strstr(comment, MORE_REMARKS))
		stpcpy(comment + len, MORE_REMARKS);
}

/*
 * The file itself says whose packets it lacks, as far as that is known at its start. An agent's
 * messages can have paths and addresses in them, which an anonymised file must not.
 */
static void make_comment(struct fleet_export *export)
{
	for (size_t i = 0; i < export->scope.count; i++) {
		const struct target *target = &export->scope.targets[i];

		if (target_failure(target))
			add_remark(export, target,
				   export->anonymises ? "its packets are missing" :
							target_failure(target));
		else if (lacks_archive(target))
			add_remark(export, target, "it has no archive");
	}
	for (size_t i = 0; i < export->merge.count; i++) {
		struct feeder *feeder = &export->merge.feeders[i];
		const struct call *call = feeder->target->call;
		const json_t *remarks =
			call && !feeder->packets ? json_object_get(call->ending, "remarks") : NULL;

		for (char *rest = feeder->stream.remarks; rest && *rest;)
			add_remark(export, feeder->target, strsep(&rest, "\n"));
		if (export->anonymises && json_array_size(remarks))
			add_remark(export, feeder->target, "its archive may lack packets");
		for (size_t j = 0; !export->anonymises && j < json_array_size(remarks); j++)
			add_remark(export, feeder->target,
				   json_string_value(json_array_get(remarks, j)) ?: "");
	}
}

/* Returns how many targets have failed. */
static size_t tell_targets(const struct fleet_export *export)
{
	size_t failures = 0;

	for (size_t i = 0; i < export->merge.count; i++) {
		const struct feeder *feeder = &export->merge.feeders[i];
		const struct target *target = feeder->target;

		if (target->call)
			call_say_remarks(target->call, target->label.text);
		if (lacks_archive(target))
			ctl_say("%s: it has no archive", target->label.text);
		failures += target_failure(target) != NULL;
		if (target_failure(target))
			target_tell_failure(target, export->options.json);
		else if (export->options.json)
			target_put_record(
				target,
				json_pack("{ss,sb,sI,sO*}", "type", "archive", "exists",
					  target->call != NULL, "packets",
					  (json_int_t)feeder->packets, "remarks",
					  target->call ?
						  json_object_get(target->call->ending, "remarks") :
						  NULL));
	}
	return failures;
}

static int conclude(struct fleet_export *export)
{
	const struct merge *merge = &export->merge;
	bool has_file = export->file.out;
	size_t failures = tell_targets(export);
	const char *name;

	if (has_file && !export_file_close(&export->file, !failures))
		return EXIT_FAILURE;
	name = capture_file_name(export->file.written);
	if (merge->left_out)
		ctl_say("%" PRIu64
			" packets are left out, since only well-formed IP can be anonymised",
			merge->left_out);
	if (failures && has_file)
		ctl_say("the export is not whole; %s has the %" PRIu64 " packets that have come",
			name, merge->written);
	else if (failures)
		ctl_say("the export is not whole, and no packet has come; nothing is written");
	else if (has_file)
		ctl_say("exported %" PRIu64 " packet%s to %s", merge->written,
			merge->written == 1 ? "" : "s", name);
	else
		ctl_say("no packet in any archive matches; nothing is written");
	if (export->options.json)
		record_put_new(json_pack("{si,ss,sb,sI,sI,so*}", "version", FLEET_VERSION, "type",
					 "export", "whole", !failures, "packets",
					 (json_int_t)merge->written, "left_out",
					 (json_int_t)merge->left_out, "file",
					 has_file ? record_string(name) : NULL));
	return failures ? CTL_EXIT_UNSURE : has_file ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int fetch(struct fleet_export *export)
{
	const struct fleet_options *options = &export->options;
	struct scope *scope = &export->scope;

	scope_drop_repeats(scope, target_shares_archive);
	for (struct target *target = scope->targets; target < scope->targets + scope->count;
	     target++)
		if (!lacks_archive(target))
			scope_call(scope, &export->session, target,
				   json_pack("{ss,so,ss,sb}", "op", "export", "selection",
					     request_of_selection(&options->selection), "filter",
					     options->expression, "no_payload",
					     export->omits_payload || export->anonymises));
	if (!merge_begin(&export->merge, scope, &export->session)) {
		ctl_say("out of memory");
		return EXIT_FAILURE;
	}
	if (!export->merge.waiting_count)
		return conclude(export);
	make_comment(export);
	if (!export_file_open(&export->file, export->path, export->comment))
		return EXIT_FAILURE;
	merge_write(&export->merge, export->file.out);
	if (!export->merge.waiting_count)
		return conclude(export);
	export_file_close(&export->file, false);
	return EXIT_FAILURE;
}

/* It is 32 bytes, or their 64 hexadecimal digits as an editor may have saved them. */
static bool read_key(const char *path, uint8_t key[ANONYMISER_KEY_BYTES])
{
	char text[256] = "", *digits = text;
	FILE *file = fopen(path, "re");
	size_t len;

	if (!file)
		return ctl_say("cannot open %s: %m", path);
	len = fread(text, 1, sizeof(text) - 1, file);
	fclose(file);
	memcpy(key, text, ANONYMISER_KEY_BYTES);
	if (len == ANONYMISER_KEY_BYTES)
		return true;
	digits += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	digits += strspn(digits, " \t\r\n");
	for (len = strlen(digits); len && isspace((unsigned char)digits[len - 1]);)
		digits[--len] = '\0';
	return (OPENSSL_hexstr2buf_ex(key, ANONYMISER_KEY_BYTES, &len, digits, '\0') &&
		len == ANONYMISER_KEY_BYTES) ||
	       ctl_say("%s is no key: expected 32 bytes or 64 hexadecimal digits, as from "
		       "\"openssl rand -hex 32\"",
		       path);
}

static bool prepare_anonymiser(struct fleet_export *export)
{
	uint8_t key[ANONYMISER_KEY_BYTES];

	if (!export->anonymises)
		return !export->key_path || ctl_say("--key is for --anonymise");
	if (export->key_path && !read_key(export->key_path, key))
		return false;
	export->merge.anonymiser = &export->anonymiser;
	return ((export->key_path || RAND_priv_bytes(key, sizeof(key)) == 1) &&
		anonymiser_open(&export->anonymiser, key)) ||
	       ctl_say("OpenSSL cannot set up the cipher");
}

static bool check_output(const struct fleet_export *export)
{
	return (!export->options.json || strcmp(export->path, "-") != 0 ||
		ctl_say("--json and -o - cannot share standard output")) &&
	       capture_file_may_write(export->path);
}

int fleet_export_command(int argc, char **argv)
{
	static const struct option longs[] = {
		FLEET_OPTIONS,
		SELECTION_OPTIONS,
		{ "no-payload", no_argument, NULL, 'N' },
		{ "anonymise", no_argument, NULL, 'A' },
		{ "anonymize", no_argument, NULL, 'A' },
		{ "key", required_argument, NULL, 'K' },
		{ 0 },
	};
	static struct fleet_export export;
	int option, status = CTL_EXIT_USAGE;

	while ((option = flags_next(argc, argv, "o:", longs, ctl_say)) != -1) {
		if (option == '?' ||
		    (option == 'o' && export.path && !ctl_say("-o is given twice")))
			return ctl_misuse();
		export.path = option == 'o' ? optarg : export.path;
		export.key_path = option == 'K' ? optarg : export.key_path;
		export.omits_payload |= option == 'N';
		export.anonymises |= option == 'A';
		if (!fleet_options_take(&export.options, option))
			return CTL_EXIT_USAGE;
	}
	if (!export.path) {
		ctl_say("export needs -o OUT");
		return ctl_misuse();
	}
	if (fleet_options_take_expression(&export.options, argv + optind) &&
	    check_output(&export) && prepare_anonymiser(&export) &&
	    selection_finish(&export.options.selection) &&
	    scope_open(&export.scope, &export.session, &export.options, RIGHT_PACKETS)) {
		status = fetch(&export);
		merge_free(&export.merge);
		scope_close(&export.scope, &export.session);
	}
	anonymiser_close(&export.anonymiser);
	return export.options.json ? ctl_finish(status) : status;
}
