/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells by the engine's rules which bytes and which flows are worth its time. */
#ifndef SCAP_TRIAGE_TRIAGE_H
#define SCAP_TRIAGE_TRIAGE_H

#include <stddef.h>
#include <stdint.h>

#include "lib/base/paths.h"
#include "lib/triage/message.h"

/* No literal is longer than this and one more byte, so this much overlap finds a divided one. */
#define SCAP_TRIAGE_SEAM 31

/* The literals of a set of rule files. Any thread may use it. */
struct scap_triage;

/* One user's working memory, and its count of how often each literal hits. */
struct scap_scanner;

struct scap_triage_config {
	char *const *paths; /* files, directories or globs; copied */
	size_t path_count;
	const struct scap_paths *definitions; /* Snort's -S, or NULL; not copied */
	const struct scap_paths *settings;    /* see settings.h; or NULL; copied */
	bool named;	    /* by the user, so that one which cannot be read is an error */
	bool watches_files; /* reload when they change, since the host will not say when */
	scap_log_fn *log;
};

/* From the least telling. */
enum scap_hit { SCAP_HIT_NONE, SCAP_HIT_DEMOTED, SCAP_HIT_RARE };

/* Loads the rules, and starts no thread. Returns NULL on failure. */
struct scap_triage *scap_triage_open(const struct scap_triage_config *config,
				     struct scap_error *error);

/* Starts the thread that reloads. */
bool scap_triage_start(struct scap_triage *triage, struct scap_error *error);

/*
 * Returns at once. Paths, and settings that are not NULL, take the place of the earlier ones.
 * A failure is logged, and the earlier literals stay.
 */
void scap_triage_reload(struct scap_triage *triage, char *const *paths, size_t path_count,
			const struct scap_paths *settings);

/* Cheap enough for each packet. */
uint32_t scap_triage_literals(const struct scap_triage *triage);

/* Whether Snort has rules for what its decoders find amiss. */
bool scap_triage_has_decoder_rules(const struct scap_triage *triage);

/* After its scanners. Takes NULL, as destroy does. */
void scap_triage_close(struct scap_triage *triage);

struct scap_scanner *scap_scanner_create(struct scap_triage *triage, struct scap_error *error);
void scap_scanner_destroy(struct scap_scanner *scanner);

/*
 * The best hit that ends past the first known bytes, which have been scanned before. If a whole
 * TLS ClientHello begins after them, its fingerprints count too.
 */
enum scap_hit scap_scanner_scan(struct scap_scanner *scanner, const struct scap_subject *subject,
				const uint8_t *data, size_t len, size_t known);

/* For bytes that follow others, of which the last SCAP_TRIAGE_SEAM matter. */
enum scap_hit scap_scanner_scan_after(struct scap_scanner *scanner,
				      const struct scap_subject *subject, const uint8_t *before,
				      size_t before_len, const uint8_t *data, size_t len);

/*
 * Call it once for each new flow, since the calls are the clock of its demotions. The source is the
 * sender of the subject; the addresses are 4 or 16 bytes in network order. It goes by the rules
 * that have no literal, and is rare if one names an address of the flow. It is demoted if the
 * network is wide or hits too often, or if a rule names only the flow's port and that is not busy.
 */
enum scap_hit scap_scanner_judge_flow(struct scap_scanner *scanner,
				      const struct scap_subject *subject, int ip_version,
				      const uint8_t *source, const uint8_t *destination);

/* Whether a rule needs such a first message, and has no literal that a scan is sure to find. */
bool scap_scanner_needs(struct scap_scanner *scanner, enum scap_message_kind kind);

/* How many literals this scanner has demoted at present. */
uint32_t scap_scanner_demoted(const struct scap_scanner *scanner);

#endif
