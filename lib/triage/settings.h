/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the engine's configuration says about its rules. A setting is KEY=VALUE, and its key is
 * Suricata's, such as vars.address-groups.DNS_SERVERS or reputation-files.0.
 */
#ifndef SCAP_TRIAGE_SETTINGS_H
#define SCAP_TRIAGE_SETTINGS_H

#include "lib/base/paths.h"

#define SCAP_ADDRESS_GROUPS "vars.address-groups."
#define SCAP_MAX_SETTING_KEY 256

/*
 * With the first of these, every rule file has Snort 3's syntax, and the configuration that it
 * names stands for the others. They are taken in order, and the top policy's come first.
 */
#define SCAP_SNORT3_CONFIG "snort3.config"
#define SCAP_SNORT3_INCLUDE_PATH "snort3.include-path"
#define SCAP_SNORT3_POLICY "snort3.policy"     /* another begins, with variables of its own */
#define SCAP_SNORT3_NET "snort3.net"	       /* NAME=VALUE, if it is not the top policy's */
#define SCAP_SNORT3_PATH "snort3.path"	       /* NAME=VALUE */
#define SCAP_SNORT3_INCLUDER "snort3.includer" /* the file beside which the next are sought */
#define SCAP_SNORT3_INCLUDE "snort3.include"   /* a rule file */
#define SCAP_SNORT3_TEXT "snort3.text"	       /* NAME=TEXT, of rules and includes */
#define SCAP_SNORT3_BUILTIN "snort3.builtin"   /* it has the rules that no file lists */

/* Adds the setting if triage has a use for it. False without memory, or if there are too many. */
bool scap_settings_add(struct scap_paths *settings, const char *key, const char *value,
		       struct scap_error *error);

/* Adds all of the others, which may be NULL. */
bool scap_settings_copy(struct scap_paths *settings, const struct scap_paths *others,
			struct scap_error *error);

/* Returns the last value of the key, or NULL. */
const char *scap_settings_get(const struct scap_paths *settings, const char *format, ...)
	SCAP_PRINTF(2);

/* Returns the value if the setting has this key, and otherwise NULL. */
const char *scap_settings_value(const char *setting, const char *key);

/* Returns the value if the setting is the list of this name, or one of its items. Else NULL. */
const char *scap_settings_item(const char *setting, const char *list);

#endif
