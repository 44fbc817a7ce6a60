/* SPDX-License-Identifier: GPL-2.0-only */
/* The terminal, for a command that draws a frame each second until q or a signal. */
#ifndef SCAP_TOOLS_STATUS_SCREEN_H
#define SCAP_TOOLS_STATUS_SCREEN_H

#include <termios.h>

#include "core/port.h"

struct screen {
	bool in_use; /* false in a pipe */
	struct termios before;
};

/* Takes the terminal over, if there is one and the output is meant for it. */
void screen_enter(struct screen *screen, bool is_for_people);
void screen_leave(const struct screen *screen);
void screen_clear(void);

/* How many fit under the title, and above the line that holds the cursor. */
size_t screen_free_lines(const struct screen *screen);

void screen_wait_for_frame(const struct screen *screen);
bool screen_is_stopping(void);

/* Reads the value of -n, and says what is wrong. */
bool screen_parse_frames(const char *text, uint64_t *frames);

#endif
