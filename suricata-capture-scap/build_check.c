/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Suricata checks only a plugin's major and minor version, yet its structures change with every
 * release and with its build options. So the running engine is asked to show its layout.
 */
#include "suricata-capture-scap/capture.h"

#include "flow-storage.h"
#include "suricata.h"
#include "thread-storage.h"
#include "tm-modules.h"
#include "util-logopenfile.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>

/* This is room for a flow or a thread of any build, in words. */
#define PROBE_WORDS 4096

static bool has_same_version(void)
{
	const char *running = GetProgramVersion();

	return strcspn(running, " ") == strlen(PROG_VER) &&
	       strncmp(running, PROG_VER, strlen(PROG_VER)) == 0;
}

static bool has_same_profiling(void)
{
	bool running = dlsym(RTLD_DEFAULT, "SCProfilingAddPacket");

#ifdef PROFILING
	return running;
#else
	return !running;
#endif
}

#ifdef CAPTURE_OFFLOAD
static int note_bypass(Packet *packet)
{
	packet->pcap_cnt++;
	return 0;
}
#endif

static bool has_same_bypass(Packet *packet)
{
#ifdef CAPTURE_OFFLOAD
	packet->BypassPacketsFlow = note_bypass;
	PacketBypassCallback(packet);
	return packet->pcap_cnt == 1;
#else
	/* An engine with it has one more state of a flow, which only its own captures bring about.
	 */
	(void)packet;
	return true;
#endif
}

static bool has_same_instance(void)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info place;

	return dladdr1(&suricata, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
	       symbol->st_size == sizeof(suricata);
}

/* Each word holds its own address, so what the engine reads from one shows where it has looked. */
static const void *probe(void)
{
	static _Alignas(CLS) void *words[PROBE_WORDS];

	for (size_t i = 0; i < PROBE_WORDS; i++)
		words[i] = (void *)&words[i];
	return (const void *)words;
}

/* Storage is the last member of a flow and of a thread, so a change of size before it moves it. */
static bool has_same_flows(void)
{
	const Flow *flow = probe();

	return FlowGetStorageById(flow, (FlowStorageId){ 0 }) == flow->storage;
}

static bool has_same_threads(void)
{
	const ThreadVars *thread = probe();

	return ThreadGetStorageById(thread, (ThreadStorageId){ 0 }) == thread->storage;
}

/* Nothing is read or written at an offset of ours before it is known to be inside the packet. */
static const char *find_difference(Packet *packet)
{
	static const uint8_t data[3];

	if (!has_same_profiling())
		return "profiling";
	if (TmModuleGetById(1) != &tmm_modules[1])
		return "the layout of its modules";
	if (!has_same_instance())
		return "the layout of its settings";
	if (!has_same_flows())
		return "the layout of its flows";
	if (!has_same_threads())
		return "the layout of its threads";
	PacketSetData(packet, data, sizeof(data));
	if (malloc_usable_size(packet) < sizeof(*packet) || packet->ReleasePacket != PacketFree ||
	    packet->ext_pkt != data || GET_PKT_LEN(packet) != sizeof(data))
		return "the layout of its packets";
	return has_same_bypass(packet) ? NULL : "capture bypass";
}

/* Redis's settings come before the three functions, which are all that a new log file has set. */
bool scap_has_same_log_files(void)
{
	LogFileCtx *file = LogFileNewCtx();
	bool is_same;

	if (!file)
		FatalError("scap: out of memory");
	is_same = malloc_usable_size(file) >= sizeof(*file) && file->Write && file->Close &&
		  file->Flush;
	LogFileFreeCtx(file);
	return is_same;
}

void scap_require_same_build(void)
{
	static const char remedy[] = "build it again with \"make SURICATA_INCLUDE=DIR\", where DIR "
				     "has this Suricata's headers, or with \"scap-plugin rebuild\"";
	const char *difference;
	Packet *packet;

	if (!has_same_version())
		FatalError("scap: the plugin was built for Suricata " PROG_VER ", not %s; %s",
			   GetProgramVersion(), remedy);
	packet = PacketGetFromAlloc();
	if (!packet)
		FatalError("scap: out of memory");
	difference = find_difference(packet);
	if (difference)
		FatalError("scap: the plugin was built for a Suricata that differs in %s; %s",
			   difference, remedy);
	PacketFree(packet);
}
