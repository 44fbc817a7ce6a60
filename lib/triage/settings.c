/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"

#define MAX_SETTINGS 4096

static bool is_of_use(const char *key)
{
	static const char *const beginnings[] = { SCAP_ADDRESS_GROUPS,	     "reputation-",
						  "default-reputation-path", "datasets.",
						  "default-data-dir",	     "default-rule-path" };

	for (size_t i = 0; i < SCAP_COUNT_OF(beginnings); i++)
		if (strncmp(key, beginnings[i], strlen(beginnings[i])) == 0)
			return true;
	return false;
}

bool scap_settings_add(struct scap_paths *settings, const char *key, const char *value,
		       struct scap_error *error)
{
	if (!is_of_use(key))
		return true;
	if (settings->count == MAX_SETTINGS)
		return scap_fail(error, "there are more than %d variables and lists", MAX_SETTINGS);
	return scap_paths_print(settings, error, "%s=%s", key, value);
}

bool scap_settings_copy(struct scap_paths *settings, const struct scap_paths *others,
			struct scap_error *error)
{
	for (size_t i = 0; others && i < others->count; i++)
		if (!scap_paths_add(settings, others->list[i], error))
			return false;
	return true;
}

const char *scap_settings_value(const char *setting, const char *key)
{
	size_t len = strlen(key);

	return strncmp(setting, key, len) == 0 && setting[len] == '=' ? setting + len + 1 : NULL;
}

const char *scap_settings_get(const struct scap_paths *settings, const char *format, ...)
{
	va_list arguments;
	char key[SCAP_MAX_SETTING_KEY];
	const char *value = NULL;

	va_start(arguments, format);
	vsnprintf(key, sizeof(key), format, arguments);
	va_end(arguments);
	for (size_t i = settings->count; !value && i--;)
		value = scap_settings_value(settings->list[i], key);
	return value;
}

const char *scap_settings_item(const char *setting, const char *list)
{
	if (strncmp(setting, list, strlen(list)) != 0)
		return NULL;
	setting += strlen(list);
	setting += strspn(setting, ".0123456789");
	return *setting == '=' ? setting + 1 : NULL;
}
