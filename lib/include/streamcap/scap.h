/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * libstreamcap: stream-oriented packet capture.
 *
 * A program creates a capture, registers callbacks and starts it. The library tracks
 * flows, reassembles them, and calls back with each stream's creation, data and end.
 * A stream is one direction of a connection.
 *
 * Calls that return int give 0, or -1 with the cause in scap_geterr(). Later releases
 * only ever add to the end of a struct that the library allocates.
 */
#ifndef STREAMCAP_SCAP_H
#define STREAMCAP_SCAP_H

#include <stdint.h>
#include <sys/time.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct scap scap_t;
typedef struct stream stream_t;

/* For memory_size: 256 MiB. */
#define SCAP_DEFAULT 0

/* For any cutoff, and for SCAP_PARAM_OVERLOAD_CUTOFF. */
#define SCAP_CUTOFF_NONE (-1)

/* Priorities go from 0, the default and the first to lose packets, up to this. */
#define SCAP_MAX_PRIORITY 15

enum scap_reassembly_mode {
	SCAP_TCP_STRICT = 1, /* waits for missing data as long as it can */
	SCAP_TCP_FAST = 2,   /* moves on once the data seems lost */
};

/* Whose bytes count when waiting segments or IP fragments overlap: as the receiver decides. */
enum scap_policy {
	SCAP_POLICY_BSD, /* the default */
	SCAP_POLICY_FIRST,
	SCAP_POLICY_LAST,
	SCAP_POLICY_LINUX,
	SCAP_POLICY_WINDOWS,
	SCAP_POLICY_SOLARIS,
};

enum scap_direction {
	SCAP_TO_SERVER, /* from the sender of the SYN, or else of the first packet */
	SCAP_TO_CLIENT,
};

/* Those marked "stream" are for scap_set_stream_parameter() too. */
enum scap_parameter {
	SCAP_PARAM_INACTIVITY_TIMEOUT = 1, /* stream; seconds, for the whole connection; 60 */
	SCAP_PARAM_CHUNK_SIZE,	    /* stream; bytes, overlap included, up to 16 MiB; 16384 */
	SCAP_PARAM_OVERLAP_SIZE,    /* stream; bytes repeated from the previous chunk; 0 */
	SCAP_PARAM_FLUSH_TIMEOUT,   /* stream; ms that data may wait, 0 for no limit; 0 */
	SCAP_PARAM_REASSEMBLY_MODE, /* stream */
	SCAP_PARAM_POLICY,	    /* stream */
	SCAP_PARAM_BASE_THRESHOLD,  /* percent of memory from which packets are lost; 60 */
	SCAP_PARAM_OVERLOAD_CUTOFF, /* bytes of a stream that are lost last; none */
	SCAP_PARAM_MAX_CONNECTIONS, /* up to 16,777,216; in the module, memory_size / 1024 */
	SCAP_PARAM_CHECKSUMS,	    /* 0 accepts packets with a wrong checksum; 1 */
	SCAP_PARAM_MAX_SHARDS,	    /* that divide the memory, outside the module; 1 to 64; 64 */
};

enum scap_stream_status {
	SCAP_STREAM_ACTIVE,
	SCAP_STREAM_CUTOFF, /* past its cutoff or discarded, and still being counted */
	SCAP_STREAM_FIN,    /* this and the rest only at termination */
	SCAP_STREAM_RST,
	SCAP_STREAM_TIMEOUT,
	SCAP_STREAM_EVICTED, /* the table was full */
	SCAP_STREAM_REUSED,  /* a new connection took over its addresses and ports */
	SCAP_STREAM_STOPPED, /* the capture ended first */
};

/* In a data callback, what happened since the previous chunk; at termination, all that did. */
enum scap_stream_error {
	SCAP_ERROR_GAP = 1 << 0,	  /* bytes are missing, right before this chunk */
	SCAP_ERROR_NO_HANDSHAKE = 1 << 1, /* picked up in mid-stream; on every chunk */
	SCAP_ERROR_CHECKSUM = 1 << 2,	  /* a corrupt packet was left out */
	SCAP_ERROR_OVERLAP = 1 << 3,	  /* waiting segments or fragments disagreed */
	SCAP_ERROR_SEQUENCE = 1 << 4,	  /* a segment or RST was too far out of place to use */
	SCAP_ERROR_DROPPED = 1 << 5,	  /* packets were lost to overload */
	SCAP_ERROR_TRUNCATED = 1 << 6,	  /* a packet was captured only in part */
};

typedef struct stream_hdr {
	uint32_t src_ip, dst_ip;     /* in network order; 0 for IPv6 */
	uint16_t src_port, dst_port; /* in host order */
	uint8_t protocol;
	uint8_t direction;
	uint8_t ip_version;		    /* 4 or 6 */
	uint8_t src_addr[16], dst_addr[16]; /* for inet_ntop(); IPv4 uses the first four */
	uint16_t vlan[3];		    /* innermost first; 0 where there is none */
	uint32_t tunnel_id;		    /* VNI, GRE key or ERSPAN session */
} stream_hdr;

/* Bytes are payload. Each total is the sum of the three that follow it. */
typedef struct stream_stats {
	struct timeval start, end; /* the first and the last packet */
	uint64_t bytes;
	uint64_t bytes_dropped;	  /* to overload */
	uint64_t bytes_discarded; /* past the cutoff, duplicate or corrupt */
	uint64_t bytes_captured;
	uint32_t pkts, pkts_dropped, pkts_discarded, pkts_captured;
} stream_stats;

/* A view that is valid until the callback returns. Only user_state may be written to. */
struct stream {
	stream_hdr hdr;
	stream_stats stats;
	uint8_t status;
	uint8_t error;
	char *data; /* the chunk, in a data callback; otherwise NULL */
	union {
		int data_len;
		int len;
	};
	stream_t *opposite; /* NULL until that direction has sent a packet */
	int cutoff;
	int priority;
	int chunk_size;
	int chunks;	      /* so far, this one included */
	int processing_time;  /* microseconds spent in this stream's earlier callbacks */
	void *user_state;     /* starts as NULL, and is kept between callbacks */
	uint64_t data_offset; /* of data[0] in the stream; 0 is the byte after the SYN */
	int data_repeated;    /* how many leading bytes were delivered before: overlap, or kept */
	int worker;	      /* from 0; both directions stay on one */
};

struct scap_pkthdr {
	struct timeval ts;
	uint32_t caplen;
	uint32_t len;
	uint32_t payload_offset; /* within the frame */
	uint32_t payload_len;	 /* as captured */
	int64_t data_offset;	 /* of the payload in the stream, which may be in another chunk */
};

/* pkts = pkts_captured + pkts_discarded + pkts_dropped + pkts_ignored + pkts_lost + pkts_held */
typedef struct scap_stats {
	uint64_t pkts;
	uint64_t pkts_captured, pkts_discarded, pkts_dropped;
	uint64_t
		pkts_ignored; /* rejected by the filter, not IP, malformed, or unusable fragments */
	uint64_t pkts_lost;   /* in a ring or between shards, before any stream was known */
	uint64_t pkts_held;   /* fragments that wait for the rest of their datagram, or its shard */
	uint64_t pkts_kernel; /* of the discarded, those that never left the kernel */
	uint64_t bytes, bytes_captured, bytes_discarded, bytes_dropped;
	uint64_t streams;
	uint64_t connections_active;
	uint64_t connections_evicted;
	uint64_t connections_steered; /* given to another worker than their hash named */
	uint64_t reserved[16];
} scap_stats_t;

/*
 * device is an interface, or "file:PATH" for a pcap or pcapng file ("file:-" is standard
 * input). An interface is captured by the kernel module if that is loaded; "kmod:",
 * "afpacket:" or "xdp-mirror:" before its name chooses the back end. memory_size bounds
 * packet and stream data, in bytes, from 4 MiB. Several shards take more for IP fragments: up to
 * 12 MiB each, and on an interface as much again as its rings. need_pkts turns on
 * scap_next_stream_packet(). Returns NULL on failure; see scap_geterr(NULL).
 */
scap_t *scap_create(const char *device, int memory_size, int reassembly_mode, int need_pkts);

/*
 * Settings, for before the start. A cutoff is in payload bytes, for each stream. Workers divide
 * the memory and the connections among them.
 */
int scap_set_filter(scap_t *sc, const char *bpf_filter);
int scap_set_cutoff(scap_t *sc, int cutoff);
int scap_add_cutoff_direction(scap_t *sc, int cutoff, int direction);
int scap_set_worker_threads(scap_t *sc, int thread_num);
int scap_set_parameter(scap_t *sc, int parameter, int value);

/* A class holds the streams whose first packet matches. The first class added wins. */
int scap_add_cutoff_class(scap_t *sc, int cutoff, const char *bpf_filter);
int scap_add_priority_class(scap_t *sc, int priority, const char *bpf_filter);

/* For streams sent to a subnet such as "10.1.0.0/16" or "2001:db8::1". The longest prefix wins. */
int scap_add_policy_subnet(scap_t *sc, int policy, const char *subnet);

/* With one worker, callbacks never run at the same time. */
int scap_dispatch_creation(scap_t *sc, void (*handler)(stream_t *sd));
int scap_dispatch_data(scap_t *sc, void (*handler)(stream_t *sd));
int scap_dispatch_termination(scap_t *sc, void (*handler)(stream_t *sd));

/*
 * Captures until the file ends, scap_stop_capture() is called or an error occurs, then ends
 * every stream and returns. It can be called once.
 */
int scap_start_capture(scap_t *sc);

/* Safe in any thread, callback or signal handler, also before the start. */
void scap_stop_capture(scap_t *sc);

/* For use in a callback, on its sd or sd->opposite. */
void scap_discard_stream(scap_t *sc, stream_t *sd);
int scap_set_stream_cutoff(scap_t *sc, stream_t *sd, int cutoff);
int scap_set_stream_priority(scap_t *sc, stream_t *sd, int priority);
int scap_set_stream_parameter(scap_t *sc, stream_t *sd, int parameter, int value);

/* In a data callback: the next chunk will start with this one, unless a gap lies between. */
int scap_keep_stream_chunk(scap_t *sc, stream_t *sd);

/* In a data callback: the chunk's frames in order of capture, then NULL. Needs need_pkts. */
char *scap_next_stream_packet(stream_t *sd, struct scap_pkthdr *h);

/* Safe in any thread or callback. */
int scap_get_stats(scap_t *sc, scap_stats_t *stats);

/* The link type of the frames, as a DLT_ value of libpcap. */
int scap_datalink(scap_t *sc);

/* "file", "afpacket", "xdp" or "kmod". The start leaves an unnamed module that has no room. */
const char *scap_backend_name(scap_t *sc);

/* Not while scap_start_capture() runs. sc may be NULL. */
void scap_close(scap_t *sc);

/* The cause of this thread's last failure. sc may be NULL. */
const char *scap_geterr(scap_t *sc);

/* A short name such as "timeout", or "gap" for one SCAP_ERROR_ flag. Never NULL. */
const char *scap_status_name(int status);
const char *scap_error_name(int flag);

/* The library's version, such as "1.0.0". */
const char *scap_version(void);

#ifdef __cplusplus
}
#endif

#endif
