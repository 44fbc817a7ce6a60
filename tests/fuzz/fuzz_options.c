/* SPDX-License-Identifier: GPL-2.0-only */
/* Text as the capture's options, the preprocessor's, a pattern's line and a time. */
#include <string.h>

#include "lib/config/options.h"
#include "snort-preproc-spd/config.h"
#include "tests/fuzz/fuzz.h"
#include "tools/ctl/moment.h"
#include "tools/scan/pattern.h"

static void require_one_line(const struct scap_error *error)
{
	REQUIRE(*error->text && !strpbrk(error->text, "\n\r\033"));
}

static void as_capture_options(const char *text)
{
	struct scap_options options;
	struct scap_error error = { "" };

	scap_options_init(&options);
	if (scap_options_parse(&options, text, &error) && scap_options_settle(&options, &error))
		REQUIRE(options.threads && options.memory > scap_options_ring_size(&options));
	else
		require_one_line(&error);
	scap_options_free(&options);
}

static void as_preprocessor_options(const char *text)
{
	static struct spd_config config;
	struct scap_error error = { "" };

	if (spd_config_parse(&config, text, &error))
		REQUIRE(config.low < config.high && config.interval);
	else
		require_one_line(&error);
}

static void as_pattern(const char *text)
{
	struct pattern pattern = { 0 };

	if (strlen(text) < PATTERN_MAX_LINE && !pattern_parse_line(text, &pattern))
		REQUIRE(pattern.name && pattern.regex);
	free(pattern.name);
	free(pattern.regex);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = fuzz_text(data, size);
	double moment;

	as_capture_options(text);
	as_preprocessor_options(text);
	as_pattern(text);
	moment_parse(text, 0, &moment);
	free(text);
	return 0;
}
