/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/status/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/quantity.h"
#include "tools/ctl/text.h"

#define FRAME_MS 1000
#define STOP_SECONDS 5

/* The other screen, without wrapping; and back. */
#define ENTER_SCREEN "\033[?1049h\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

static volatile sig_atomic_t stopping;

/* An interrupted write goes on, so the alarm ends a program whose output nobody reads. */
static void stop(int number)
{
	(void)number;
	stopping = 1;
	alarm(STOP_SECONDS);
}

void screen_enter(struct screen *screen, bool is_for_people)
{
	struct sigaction action = { .sa_handler = stop, .sa_flags = SA_RESTART };
	struct termios keys;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
	screen->in_use = is_for_people && isatty(STDOUT_FILENO) &&
			 tcgetattr(STDIN_FILENO, &screen->before) == 0;
	if (!screen->in_use)
		return;
	keys = screen->before;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	/* These would leave the terminal as it is now. */
	keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	fputs(ENTER_SCREEN, stdout);
}

void screen_leave(const struct screen *screen)
{
	if (!screen->in_use)
		return;
	fputs(LEAVE_SCREEN, stdout);
	tcsetattr(STDIN_FILENO, TCSANOW, &screen->before);
}

void screen_wait_for_frame(const struct screen *screen)
{
	struct pollfd keys = { STDIN_FILENO, POLLIN, 0 };
	char key;

	if (poll(&keys, screen->in_use, FRAME_MS) > 0 &&
	    (read(STDIN_FILENO, &key, 1) != 1 || key == 'q'))
		stopping = 1;
}

size_t screen_free_lines(const struct screen *screen)
{
	struct winsize size;

	if (!screen->in_use || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || !size.ws_row)
		return SIZE_MAX;
	return (size_t)SCAP_MAX(size.ws_row - 2, 0);
}

void screen_clear(void)
{
	fputs(CLEAR_SCREEN, stdout);
}

bool screen_is_stopping(void)
{
	return stopping;
}

bool screen_parse_frames(const char *text, uint64_t *frames)
{
	return (scap_parse_count(text, frames) && *frames) ||
	       ctl_say("bad value \"%.80s\" for -n: expected a number above 0", text);
}
