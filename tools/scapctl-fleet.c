/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet: questions to many sensors at once. scapctl runs it in its own place. */
#include <openssl/crypto.h>

#include "tools/authority/setup.h"
#include "tools/ctl/text.h"
#include "tools/fleet/commands.h"

int main(int argc, char **argv)
{
	static const struct ctl_command commands[] = {
		{ "export", fleet_export_command }, { "ledger", fleet_ledger_command },
		{ "loss", fleet_loss_command },	    { "measure", fleet_measure_command },
		{ "setup", setup_command },	    { "status", fleet_status_command },
		{ "top", fleet_top_command },	    { 0 },
	};

	/* At exit, the NATS library's threads may still be freeing their connection. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	if (argc >= 2)
		return ctl_run_one_of(commands, "fleet ", argc, argv);
	ctl_say("fleet needs setup, status, top, ledger, export, measure or loss");
	return ctl_misuse();
}
