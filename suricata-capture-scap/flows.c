/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the plugin does around each packet of a live capture: it times the packet's own work, and
 * tells the feed which flows have alerted and which payload the stream engine has not taken.
 */
#include "suricata-capture-scap/capture.h"

#include "action-globals.h"
#include "flow-callbacks.h"
#include "output-packet.h"
#include "output.h"
#include "stream-tcp-private.h"
#include "stream-tcp.h"

static bool move_up(uint32_t *sequence_number, uint32_t to)
{
	bool is_behind = SEQ_GT(to, *sequence_number);

	if (is_behind)
		*sequence_number = to;
	return is_behind;
}

/*
 * Suricata rejects a packet past the last window that it has seen, and so all that follows. The
 * ACK that opened the window can be gone, as when a receiver acknowledges a whole one at once.
 * It also takes a reset only at the next byte that it knows of, and would otherwise ignore the
 * tuple's next connection. Returns true if a window was behind.
 */
static bool catch_up(const Flow *flow, const Packet *packet)
{
	const TCPHdr *tcp = PacketGetTCP(packet);
	TcpSession *session = flow->protoctx;
	TcpStream *sender, *receiver;
	bool was_behind;

	if (!session || session->state < TCP_ESTABLISHED)
		return false;
	sender = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
	receiver = PKT_IS_TOSERVER(packet) ? &session->server : &session->client;
	was_behind = move_up(&sender->next_win, TCP_GET_RAW_SEQ(tcp) + packet->payload_len);
	if (tcp->th_flags & TH_ACK)
		was_behind |= move_up(&receiver->next_win, TCP_GET_RAW_ACK(tcp));
	if (tcp->th_flags & TH_RST)
		move_up(&sender->next_seq, TCP_GET_RAW_SEQ(tcp));
	return was_behind;
}

/*
 * The HTTP parser cannot find its place after a gap that takes a message's start, and reports
 * what it then misreads. Under stock capture it would have been given nothing more.
 */
static void stop_parsing_http(Flow *flow)
{
	if (flow->alproto == ALPROTO_HTTP1 || flow->alproto == ALPROTO_UNKNOWN)
		StreamTcpDisableAppLayer(flow);
}

/* In a tunnel, the feed means the innermost packet. */
static bool is_segment_served(const struct scap_worker *worker, const Packet *packet)
{
	return PacketIsTCP(packet) && !(packet->flags & PKT_PSEUDO_STREAM_END) &&
	       (packet == worker->current || packet->root == worker->current);
}

static void before_stream(ThreadVars *thread, Flow *flow, Packet *packet, void *user)
{
	const struct scap_worker *worker = scap_this_worker;

	(void)thread, (void)user;
	if (!worker || !worker->current)
		return;
	scap_clock_enter_flow(worker, flow);
	if (worker->received->frame.flags & SCAP_FRAME_IN_STEP_AFTER_GAP &&
	    is_segment_served(worker, packet) && catch_up(flow, packet) &&
	    worker->received->frame.flags & SCAP_FRAME_AFTER_LOST_ANCHORS)
		stop_parsing_http(flow);
}

/*
 * Suricata sets no event when a stream's buffer cannot grow. The only sign is that a segment which
 * it would otherwise reassemble has not been added.
 */
static bool found_no_room(const TcpSession *session, const Packet *packet)
{
	const TcpStream *sender = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
	const uint16_t repeats = STREAM_PKT_FLAG_RETRANSMISSION | STREAM_PKT_FLAG_KEEPALIVE |
				 STREAM_PKT_FLAG_TCP_ZERO_WIN_PROBE;

	return !(packet->flags & PKT_STREAM_ADD) &&
	       !(sender->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) &&
	       !(PacketGetTCP(packet)->th_flags & TH_RST) &&
	       !(packet->l4.vars.tcp.stream_pkt_flags & repeats);
}

static enum scap_feed_verdict verdict_on(const Packet *packet)
{
	const TcpSession *session = packet->flow->protoctx;

	if (!session)
		return SCAP_VERDICT_NO_STATE;
	/* Its first copy has been either inspected or listed. */
	if (packet->l4.vars.tcp.stream_pkt_flags & STREAM_PKT_FLAG_SPURIOUS_RETRANSMISSION)
		return SCAP_VERDICT_INSPECTED;
	if (!(packet->flags & PKT_STREAM_EST) ||
	    ENGINE_ISSET_EVENT(packet, STREAM_PKT_BAD_WINDOW_UPDATE))
		return SCAP_VERDICT_REJECTED;
	return found_no_room(session, packet) ? SCAP_VERDICT_NO_STATE : SCAP_VERDICT_INSPECTED;
}

static void note_flow(struct scap_worker *worker, const Packet *packet)
{
	scap_clock_leave_flow(worker, packet->flow);
	if (packet->payload_len && is_segment_served(worker, packet))
		worker->verdict = verdict_on(packet);
}

/* The stream engine's own packets count too, but not those that end other, timed-out flows. */
static bool alerts_on_flow_of(const Packet *packet, const Packet *current)
{
	if (packet != current && packet->root != current &&
	    (!packet->flow || packet->flow != current->flow))
		return false;
	for (uint16_t i = 0; i < packet->alerts.cnt; i++)
		if ((packet->alerts.alerts[i].action & (ACTION_ALERT | ACTION_PASS)) ==
		    ACTION_ALERT)
			return true;
	return false;
}

/*
 * Asked of every packet after detection, with its flow locked. What follows, the logs of
 * transactions and the last inspection of other flows that have timed out, is not its doing.
 */
static bool after_detection(ThreadVars *thread, void *data, const Packet *packet)
{
	struct scap_worker *worker = scap_this_worker;

	(void)thread, (void)data;
	if (!worker || !worker->current)
		return false;
	if (packet->flow && worker->capture->live)
		note_flow(worker, packet);
	if (packet == worker->current)
		scap_shard_end_work(worker->shard, worker->received);
	if (alerts_on_flow_of(packet, worker->current))
		scap_shard_promote(worker->shard, worker->received);
	return false;
}

static int log_nothing(ThreadVars *thread, void *data, const Packet *packet)
{
	(void)thread, (void)data, (void)packet;
	return 0;
}

TmEcode scap_logger_begin_thread(ThreadVars *thread, const void *initial, void **data)
{
	(void)initial;
	*data = thread;
	return TM_ECODE_OK;
}

static void register_logger(void *unused)
{
	(void)unused;
	if (SCOutputRegisterPacketLogger(LOGGER_USER, "scap", log_nothing, after_detection, NULL,
					 scap_logger_begin_thread, NULL) != 0)
		FatalError("scap: out of memory");
	/* Suricata has already left out the kinds of logger that its own outputs do not need. */
	OutputClearActiveLoggers();
	OutputSetupActiveLoggers();
}

void scap_flows_register(bool live)
{
	if (SCRegisterOnLoggingReady(register_logger, NULL) != 0 ||
	    (live && !SCFlowRegisterUpdateCallback(before_stream, NULL)))
		FatalError("scap: out of memory");
}
